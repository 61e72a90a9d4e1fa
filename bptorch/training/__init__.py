"""Fitting a model under Lightning."""
