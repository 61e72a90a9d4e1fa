"""Choosing solvers, layer sizes and inputs by validation error."""
