# @package _global_
# A sweep's runs as one Slurm job array. Name the partition with hydra.launcher.partition=NAME.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 60
    cpus_per_task: 2
    mem_gb: 4
