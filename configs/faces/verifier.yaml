# The network that tells faces from false faces, and outlines heads. See weights/faces/README.md for its data.
verifier:
  steps: 6500
  batch: 64
  heads: 1400
  views: 70
  optimiser: {kind: muon, rate: 4.0e-3, warm_up: 100, final_rate: 0, decay_from: 0.3}
  # Model-labelled: the photos of BSDS500 and scikit-image in which the detector's faces are no people's.
  without_people: [
    100039.jpg, 103006.jpg, 104010.jpg, 104022.jpg, 105027.jpg, 105053.jpg, 107014.jpg, 108004.jpg,
    108005.jpg, 108041.jpg, 108069.jpg, 108082.jpg, 109034.jpg, 109053.jpg, 113044.jpg, 120003.jpg,
    124084.jpg, 138078.jpg, 140075.jpg, 141048.jpg, 159008.jpg, 160067.jpg, 160068.jpg, 163085.jpg,
    175043.jpg, 179084.jpg, 183066.jpg, 19021.jpg, 197017.jpg, 201080.jpg, 209070.jpg, 210088.jpg,
    247003.jpg, 25098.jpg, 253027.jpg, 277095.jpg, 291000.jpg, 3063.jpg, 309004.jpg, 317080.jpg, 33039.jpg,
    35010.jpg, 353013.jpg, 41033.jpg, 43051.jpg, 43070.jpg, 45096.jpg, 49024.jpg, 6046.jpg, 66053.jpg,
    66075.jpg, 69015.jpg, 69040.jpg, 94079.jpg, 95006.jpg, chelsea.png
  ]
