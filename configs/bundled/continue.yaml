# Continues the bundled model on one large GPU. Give --init bundled, or use it with `kit pack`.
stage: 3
architecture: bundled
learn: [encoder, transformer, head, fusion, generator]
minutes: 20
batch: 16
micro_batch: 16
ema: 0.998
check_every: 100000
check_minutes: 2.5
best_by: perceptual
save_as: float16
defaults: {fidelity_weight: 1, top_t: 10}
objective: {tracking: true, weight: 0.1, feature_weight: 0.1}
picture:
  vgg: 5.0
  resnet: 2.0
  dino: 2.5
  # From the first step: the discriminator learns while the network's learning rate warms up.
  adversarial: 4.0
  discriminator: [32, 64, 128, 192]
  eyes_and_mouth: 1.5
  reaches_encoder: true
optimiser: {kind: muon, rate: 5.0e-4, warm_up: 200, final_rate: 2.0e-5, decay_from: 0.35, clip: 2.0}
discriminator_optimiser: {rate: 3.0e-4, momentum: 0.5}
# No jitter: resampling would soften the target.
augment: {shift: 0.8, monochrome: 0.2}
holes: 0.25
phases:
  # Half have CodeFormer's blur, shrinking, noise and JPEG, and half the faults of real photos.
  - damage: [heavy, mild, light, old, mixed, heavy, mild, light, old, mixed, heavy, mild, light, old, mixed,
             heavy, mild, light, old, mixed, heavy, mild, mixed, heavy, mild, mixed, heavy, mild, mixed,
             heavy, mild, heavy, mild, heavy, mild, heavy, mild,
             shake, shake, shake, defocus, defocus, halftone, pixelated, ghosting, paper, dust, cracks, fading,
             exposure, noise, smear, sharpened, bleed, scanlines, dither, jpeg, wavelet, video, video]
    fidelity: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    top_t: [1, 5, 10, 10]
