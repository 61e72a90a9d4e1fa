"""The Lightning code: the module, the data module, the callbacks, the Trainer and its processes."""
