# Stop all networks at once, by their mean validation error.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_loss
  patience: 50        # epochs
  min_delta: 0.0
