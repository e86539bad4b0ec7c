# Finds dust, hairs, blots, scratches and cracks. It made weights/repair/scratches.safetensors.
repair: scratches
steps: 18000
batch: 12
side: 128
photos: 400
check_every: 500
optimiser: {kind: muon, rate: 7e-3, momentum: 0.9, warm_up: 100, final_rate: 0, decay_from: 0.3, clip: 1}
