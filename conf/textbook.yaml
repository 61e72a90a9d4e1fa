# What the experiments share: no validation, and members that are restarts, of which the best is kept.
model:
  combine: best
solver:
  average: 0
  adapt_step: 0.1
  tolerance: 1.04
  shuffle: false
stop:
  patience: null
