# Each epoch's losses in the run's csv/version_0/metrics.csv. ${out} is the run's folder.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${out}
  name: csv
