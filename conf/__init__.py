"""Hydra's configuration groups, installed as ``bptorch.conf``."""
