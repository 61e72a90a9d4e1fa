"""One fit, from training rows to a model, with its searches, distillation, warm starts and forecasts."""
