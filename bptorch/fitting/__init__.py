"""One fit, from training rows to a model; and the searches, distilling, warm starts and forecasts around it."""
