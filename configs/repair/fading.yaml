# Estimates the tone curves that undo fading. It made weights/repair/fading.safetensors.
repair: fading
steps: 4000
batch: 64
side: 64
photos: 600
check_every: 250
optimiser: {kind: muon, rate: 3e-3, momentum: 0.9, warm_up: 100, final_rate: 0, decay_from: 0.3, clip: 1}
