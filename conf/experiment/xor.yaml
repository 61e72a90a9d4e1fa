# @package _global_
# Solved when all four outputs are within 0.1 of their targets. The sse goal guarantees that.
defaults:
  - /textbook
  - override /data: xor
  - override /prune: none
  - _self_

model: {hidden: [2], activation: sigmoid, output: sigmoid, init: uniform, scale: false}
solver: {rate: 0.5, momentum: 0.9}
stop: {sse: 0.009, max_epochs: 3000}
