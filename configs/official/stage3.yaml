# CodeFormer's published Stage III, with the GRED paper's objective and a new discriminator.
stage: 3
architecture: official
steps: 150000
batch: 24
micro_batch: 3
precision: float32
ema: 0.997
check_every: 5000
best_by: perceptual
defaults: {fidelity_weight: 0.5, top_t: 10, adain: true}
objective: {read_out: exp, fit: likelihood, kl_weight: 1.0, kl_ramp: 0, weight: 0.5, feature_weight: 1.0}
picture: {lpips: 1.0, adversarial: 0.1, adversarial_from: 0.03333}  # step 5,000
optimiser: {rate: 5.0e-5, final_rate: 2.0e-5}
discriminator_optimiser: {rate: 5.0e-5, final_rate: 2.0e-5}
phases:
  - {damage: [mild], fidelity: [1.0]}
  - {start: 0.266666, damage: [mild], fidelity: [1.3]}  # step 40,000
  - {start: 0.533333, picture_every: 0}  # step 80,000
  - {start: 0.8, damage: [mild], fidelity: [1.3], picture_every: 15}  # step 120,000
