"""A run: its plan of jobs, their execution, and the folder of its results."""
