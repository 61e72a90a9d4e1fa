"""The fitted model and its file. NumPy only: nothing here imports torch."""
