# Removes grain, JPEG blocks and halftone dots, and enlarges. It made weights/repair/grain.safetensors.
repair: grain
steps: 9000
batch: 8
side: 96
photos: 400
check_every: 500
optimiser: {kind: muon, rate: 2e-3, momentum: 0.9, warm_up: 100, final_rate: 0, decay_from: 0.3, clip: 1}
