# The second finder, which errs in other places. It made weights/repair/scratches-2.safetensors.
repair: scratches
backbone: resnet
steps: 100000
minutes: 75
batch: 8
side: 192
photos: 3000
check_every: 400
seed: 1
optimiser: {kind: muon, rate: 1e-3, momentum: 0.9, warm_up: 50, final_rate: 0, decay_from: 0.3, clip: 1}
