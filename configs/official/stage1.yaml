# CodeFormer's published Stage I, for 8 GPUs. This trainer differs from the published code:
# - Codes are a moving-average k-means, not learnt by gradient, and one that falls out of use starts again.
# - The discriminator has group norm, and the GAN's adaptive weight is taken for each face at the picture,
#   so that the result does not depend on how a batch is split.
# - LPIPS gets its standard input scaling, and the weights' average forgets faster during its first steps.
stage: 1
architecture: official
steps: 1600000
batch: 32
micro_batch: 4
precision: float32
ema: 0.995
check_every: 10000
best_by: perceptual
codebook: {commitment: 1.0}
picture: {lpips: 1.0, adversarial: 0.8, adversarial_from: 0.01875}  # step 30,000
optimiser: {rate: 7.0e-5, final_rate: 6.0e-5}
discriminator_optimiser: {rate: 7.0e-5, final_rate: 6.0e-5}
