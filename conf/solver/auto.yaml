# Tries bp and lm in several sizes, and averages the best. Candidates start from these two files' settings.
defaults:
  - bp
  - lm
  - _self_

name: auto
