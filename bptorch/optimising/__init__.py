"""Constrained optimisation of a model's inputs: to maximise, to minimise, or only to meet conditions."""
