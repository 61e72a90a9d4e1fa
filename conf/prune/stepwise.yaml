# Remove the node with the lowest partial F, while validation error allows.
name: stepwise
significance: 0.05  # the level of the F test
tolerance: 0.02     # the rise in validation RMSE that the removals may cost
