"""The commands. Hydra stops here: below are plain dataclasses."""
