# @package _global_
# The text's own program, on any data.
defaults:
  - /textbook
  - override /prune: none
  - _self_

model: {members: 1, activation: sigmoid, output: sigmoid, init: half_uniform}
solver: {rate: 0.2, momentum: 0, adapt: "off", adapt_step: 0.002, tolerance: 1.5}
stop: {mse: 0.001}
report: {weights: true}
