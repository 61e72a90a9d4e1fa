# prune=redundant for the networks of a blend, and prune=both for any others.
defaults:
  - both
  - _self_

name: auto
