"""The results of a run: scores, plots and the report page."""
