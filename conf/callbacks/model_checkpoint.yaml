# Lightning's own checkpoint, for BPModule.load_from_checkpoint. ${out} is the run's folder.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: ${out}/checkpoints
  monitor: val_loss
  save_top_k: 1
