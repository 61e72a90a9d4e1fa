# The settings and their defaults are the dataclasses of bptorch/cli/config.py; the groups only choose.
defaults:
  - schema
  - data: wine
  - solver: bp
  - prune: both
  - _self_
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The command makes a run's folder itself, once the settings and the data have proved usable.
hydra:
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
