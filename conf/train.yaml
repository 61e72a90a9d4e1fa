# Every setting with its default. Override one on the command line, as in model.hidden=[16,12].
# bptorch/settings.py gives Python the same defaults and checks the ranges; a test checks that the two agree.
defaults:
  - schema
  - data: iris
  - solver: bp
  - prune: auto
  - logger: tensorboard
  - callbacks: []
  - _self_
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data:
  path: null             # your own table: csv, tsv, txt, xlsx, xls, ods or mat
  sheet: null            # by name, or by number from 1; or an array of a .mat file
  range: null            # cells, such as B4:G129
  samples: auto          # or rows, columns
  encoding: auto         # of a text file, such as cp1254
  target_path: null      # the targets are in another file,
  target_sheet: null     # or another sheet, row for row
  target: null           # a column, [a,b] or 4:6, by name or by number; by default the last
  inputs: null           # by default every other column that is a measurement
  drop: null             # columns to leave out
  missing: null          # values that mean no reading, such as [8888,-200], beside those that are found
  bounds: auto           # or none, or limits of targets such as [0<=removal<=100]
  task: auto             # or regression, classification
  labels: auto           # or merge, distinct: whether Co and CO are one category
  guess: true            # recognise one-hot targets, class codes, counters, and rows with no inputs
  partial_targets: true  # train on a row that has only some of several targets
  weight: null           # a column of sample weights: how much each row counts
  class_weight: null     # or balanced: every class counts the same
  group: null            # columns whose rows stay together; by default related rows; or related, none
  split: auto            # or random, latest
  test_fraction: auto    # the fraction of rows held out to score: 0.15, or cross-validation up to 500 rows
  test_path: null        # or the test rows are another file,
  test_sheet: null       # another sheet,
  test_range: null       # other cells,
  test_last: null        # or this many last rows
  cross_validate: null   # a number of rounds, for a score with its standard error
  select_inputs: false   # drop inputs that the others explain
  lags: null             # forecast from this many past values, or auto,
  horizon: 1             # up to this many steps ahead
  season: auto           # the steps in a season; 1 for none
  known: null            # columns whose future values are known
  every_step: true       # false for a plain forecast of the last step alone

model:
  hidden: auto           # or sqrt, kolmogorov, search, or layer sizes such as [16,12]
  sqrt_constant: 5       # c of the sqrt rule
  activation: tanh       # or sigmoid
  output: auto           # or linear, sigmoid, tanh, softmax
  init: auto             # or glorot, normalised, nguyen_widrow, uniform, half_uniform, gaussian, spread
  init_scale: 1.0        # multiplies the first layer's starting weights
  members: 8             # the number of networks in an ensemble
  combine: average       # or best, distil
  blend: true            # with hidden=auto, blend several kinds of ensemble; false for one plain one
  depth: auto            # the hidden layers of hidden=auto
  ramps: auto            # the most tanh ramps along one input
  log: auto              # or true, false: log scales for skewed inputs and positive targets
  linear: true           # let the blend have linear and quadratic parts
  distil_weights: 200    # the most weights of a distilled network
  scale: true            # standardise the inputs and the targets
  guard: true            # keep missing-value codes and outliers out of training
  calibrate: true        # fit the probabilities and the intervals' widths to the out-of-fold errors

solver:                  # each solver's own settings are in conf/solver/
  network: null          # the network of a .mat file for a warm start by solver.start
  jitter: 0.0            # train on copies of the rows, with this much noise on the inputs

stop:
  max_epochs: 100000
  patience: auto         # epochs without a gain before a network stops; null for no early stopping
  min_gain: 0.005        # the relative fall in error that counts as a gain
  pooled: true           # the networks stop and prune together, on the error of all folds
  sse: null              # a goal for the sum of squared errors, in the target's units
  mse: null              # the same for their mean
  time_budget: null      # seconds
  milestones: []         # sums of squared errors at which the fit is drawn

trainer:
  accelerator: auto      # or cpu, gpu
  devices: 1             # processes on each machine
  num_nodes: 1           # machines
  precision: 32          # or 64
  threads: auto
  epochs_per_step: auto  # epochs between two calls of the callbacks

report:
  page: true             # write report.html, profiler.html and plots/
  format: png            # of the plots; or pdf, svg, or a list
  style: null            # a matplotlib style's name or file
  weights: false         # print the model as a formula
  rivals: true           # score a quadratic and trees beside the linear baseline

compare:                 # see experiment/depth.yaml
  experiments: []
  hidden: []

seed: 0
out: null                # the run's folder; by default a new one under runs/
resume: null             # the folder of a run to continue

# The command makes a run's folder itself, once the settings and the data have proved usable.
hydra:
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
