"""Choosing a network's shape: statistics, with no Lightning."""
