"""Scores, baselines and the importance of inputs."""
