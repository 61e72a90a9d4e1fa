"""Time series: their order in time, and their windows of past values."""
