# Finds cracks, flakes, foxing and dust. It made weights/repair/scratches.safetensors.
repair: scratches
backbone: convnext
steps: 100000
minutes: 75
batch: 8
side: 192
photos: 3000
check_every: 400
optimiser: {kind: muon, rate: 2e-3, momentum: 0.9, warm_up: 50, final_rate: 0, decay_from: 0.3, clip: 1}
