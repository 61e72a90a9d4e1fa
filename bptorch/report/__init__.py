"""What a run leaves for people to read: scores, plots and the page."""
