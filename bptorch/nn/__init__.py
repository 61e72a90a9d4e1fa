"""The network and its optimiser, in plain torch."""
