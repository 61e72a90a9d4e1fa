"""The ways to find weights."""
