"""The inputs at which a model gives the most, the least, or what was asked for."""
