"""Lightning callbacks, which run between two blocks of epochs."""
