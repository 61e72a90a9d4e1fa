# @package _global_
# A sweep's runs side by side on this machine, one thread each.
defaults:
  - override /hydra/launcher: joblib

trainer:
  threads: 1
hydra:
  mode: MULTIRUN
