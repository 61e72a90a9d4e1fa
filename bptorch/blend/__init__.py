"""The parts of a model: their features and recipes, their stacking weights, and calibration."""
