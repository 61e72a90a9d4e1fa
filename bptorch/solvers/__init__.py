"""The solvers, which fit a network's weights."""
