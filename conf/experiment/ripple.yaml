# @package _global_
# A rate of 0.21 on the mean of 21 rows is the text's 0.01 on their sum.
defaults:
  - /textbook
  - override /data: ripple
  - override /prune: none
  - _self_

model: {hidden: [5], init: uniform, scale: false}
solver: {rate: 0.21, momentum: 0.9, batch_size: full}
stop: {sse: 0.02, max_epochs: 8000, milestones: [0.02]}
