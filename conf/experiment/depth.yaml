# @package _global_
# Three experiments, each with its own settings, run again with one, two and three hidden layers.
compare:
  experiments: [sine, abs_sine, sinc]
  hidden: [[24], [24, 12], [24, 12, 8]]
