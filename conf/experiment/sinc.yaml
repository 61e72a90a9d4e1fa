# @package _global_
# (sin x1 / x1)(sin x2 / x2) from a 21 by 21 grid.
defaults:
  - /textbook
  - override /data: sinc
  - override /prune: none
  - _self_

model: {hidden: [24, 12], init: nguyen_widrow}
solver: {rate: 0.005, momentum: 0.5, shuffle: true, adapt_step: 0.002, tolerance: 1.5}
stop: {sse: 0.02, max_epochs: 20000, milestones: [3, 1, 0.2, 0.02]}
