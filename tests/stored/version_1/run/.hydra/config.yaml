model:
  hidden:
  - 5
  sqrt_constant: 5
  activation: tanh
  output: auto
  init: glorot
  init_scale: 1.0
  members: 8
  combine: average
  scale: true
solver:
  name: bp
  rate: 0.01
  output_rate: null
  momentum: 0.5
  adapt: guarded
  adapt_step: 0.002
  tolerance: 1.5
  batch_size: 1
  shuffle: true
  average: 0.9
  backend: auto
  bayesian: true
  jitter: 0.0
  start: random
  iga:
    population: 50
    memory: 10
    generations: 300
    concentration: 1.0
prune:
  name: both
  width: 0.1
  significance: 0.05
  tolerance: 0.02
stop:
  max_epochs: 1000
  patience: 20
  min_gain: 0.05
  sse: null
  mse: null
  time_budget: null
  milestones: []
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32
  threads: auto
seed: 0
data:
  name: iris
  path: null
  sheet: null
  range: null
  target: null
  inputs: null
  drop: null
  task: auto
  test_fraction: 0.15
  test_path: null
  test_sheet: null
  test_last: null
  cross_validate: null
  select_inputs: false
  lags: null
  horizon: 1
report:
  page: false
  weights: false
compare:
  experiments: []
  hidden: []
out: run
resume: null
