# Continues the bundled model for 22 minutes of one large GPU. Give --init bundled.
stage: 3
architecture: bundled
learn: [encoder, transformer, head, fusion, generator]
minutes: 22
batch: 32
micro_batch: 16
ema: 0.997
check_every: 250
best_by: perceptual
save_as: float16
defaults: {fidelity_weight: 1, top_t: 10}
objective: {tracking: true, weight: 0.1, feature_weight: 0.1}
picture:
  resnet: 3.0
  dino: 2.0
  adversarial: 2.0
  adversarial_from: 0.05
  discriminator: [32, 64, 128, 192]
  reaches_encoder: true
optimiser: {kind: muon, rate: 5.0e-4, warm_up: 100, final_rate: 2.0e-5, decay_from: 0.3, clip: 2.0}
discriminator_optimiser: {rate: 3.0e-4, momentum: 0.5}
augment: {jitter: 0.6, monochrome: 0.2}
phases:
  - damage: [heavy, heavy, mild, mild, mild, light, old, old]
    fidelity: [0, 0.25, 0.5, 0.75, 1, 1, 1, 1]
    top_t: [1, 5, 10, 10]
