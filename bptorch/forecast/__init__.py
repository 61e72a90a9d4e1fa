"""Time series: their order in time, their windows, and a forecast's linear part and intervals."""
