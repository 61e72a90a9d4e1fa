"""Levenberg-Marquardt."""
