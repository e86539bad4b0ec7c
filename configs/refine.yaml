# Trains the refiner of any restorer (--init), and adds one if it has none. Two CPU cores are enough.
stage: 3
learn: [refiner]
minutes: 70
samples: 1800
batch: 8
micro_batch: 8
ema: 0.998
check_every: 1000
validation_faces: 8
best_by: perceptual
save_as: float16
picture: {resnet: 12.0, texture: 4.0, feature_floor: 1.0}
optimiser: {kind: muon, rate: 3.0e-3, warm_up: 30, final_rate: 3.0e-5, decay_from: 0.3, clip: 2.0}
augment: {monochrome: 0.15}
phases:
  # No undamaged faces: they teach it to hand a real photo's noise through.
  - damage: [soft, soft, soft, soft, soft, soft, soft, soft, soft, small, small, small, small,
             snapshot, snapshot, snapshot, heavy, heavy, mild, light, old, print]
    fidelity: [0.5, 0.75, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    top_t: [10]
