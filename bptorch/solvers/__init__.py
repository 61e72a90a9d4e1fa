"""The ways to find weights, one method a file."""
