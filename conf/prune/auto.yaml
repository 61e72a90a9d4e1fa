# redundant for the networks of a blend, and both for any others.
defaults:
  - both
  - _self_

name: auto
