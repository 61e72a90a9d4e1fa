# What the experiments share: plain networks, no validation, and restarts, of which the best is kept.
# Every choice that auto would make is fixed here, so that a new default does not change an experiment.
model:
  combine: best
  blend: false
  depth: 1
  ramps: 0
  log: false
  init: glorot
solver:
  rate: 0.01
  momentum: 0.5
  batch_size: 1
  lasso: 0
  decay: 0
  average: 0
  adapt_step: 0.1
  tolerance: 1.04
  shuffle: false
stop:
  patience: null
