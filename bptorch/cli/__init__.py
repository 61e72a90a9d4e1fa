"""The commands. Only this package uses Hydra. The other packages take plain dataclasses."""
