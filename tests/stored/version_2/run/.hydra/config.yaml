model:
  hidden: auto
  sqrt_constant: 5
  activation: tanh
  output: auto
  init: auto
  init_scale: 1.0
  members: 2
  combine: average
  blend: true
  depth: 1
  ramps: 0
  log: auto
  linear: true
  distil_weights: 200
  scale: true
  guard: true
  calibrate: true
solver:
  name: bp
  rate: auto
  output_rate: null
  momentum: auto
  adapt: guarded
  adapt_step: 0.002
  tolerance: 1.5
  batch_size: auto
  shuffle: true
  average: 0.9
  lasso: auto
  decay: auto
  backend: auto
  bayesian: true
  relevance: false
  jitter: 0.0
  start: random
  network: null
  iga:
    population: 50
    memory: 10
    generations: 300
    concentration: 1.0
prune:
  name: auto
  width: 0.1
  significance: 0.05
  tolerance: 0.02
stop:
  max_epochs: 100000
  patience: auto
  min_gain: 0.005
  pooled: true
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
  epochs_per_step: 20
seed: 0
data:
  name: iris
  path: null
  sheet: null
  range: null
  samples: auto
  encoding: auto
  target_path: null
  target_sheet: null
  target: null
  inputs: null
  drop: null
  group: null
  weight: null
  class_weight: null
  task: auto
  labels: auto
  guess: true
  partial_targets: true
  split: auto
  test_fraction: auto
  test_path: null
  test_sheet: null
  test_range: null
  test_last: null
  cross_validate: 3
  select_inputs: false
  lags: null
  horizon: 1
  season: auto
  known: null
  every_step: true
report:
  page: false
  format: png
  style: null
  weights: false
  rivals: true
compare:
  experiments: []
  hidden: []
callbacks: {}
logger:
  tensorboard:
    _target_: bptorch.TensorBoardLogger
    save_dir: ${out}
out: run
resume: null
