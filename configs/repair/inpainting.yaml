# Fills the marks that were found or painted. It made weights/repair/inpainting.safetensors.
repair: inpainting
steps: 7000
batch: 8
side: 128
photos: 400
check_every: 500
optimiser: {kind: muon, rate: 2e-3, momentum: 0.9, warm_up: 100, final_rate: 0, decay_from: 0.3, clip: 1}
