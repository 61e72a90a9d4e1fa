# Curves, histograms, plots and scores in the run's tensorboard/. ${out} is the run's folder.
tensorboard:
  _target_: bptorch.TensorBoardLogger
  save_dir: ${out}
