# @package _global_
# sin x from 11 points.
defaults:
  - /textbook
  - override /data: sine
  - override /prune: none
  - _self_

model: {hidden: [8, 6]}
solver: {rate: 0.02, momentum: 0.9, batch_size: full}
stop: {sse: 0.001, milestones: [1, 0.1, 0.01, 0.001]}
