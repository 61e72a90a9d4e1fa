# The default blend with more parts, of bp, lm and direct. They start from these two files' settings.
defaults:
  - bp
  - lm
  - _self_

name: auto
