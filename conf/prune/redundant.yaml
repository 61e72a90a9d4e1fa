# Remove, in one round, the nodes whose work the others can take over.
name: redundant
tolerance: 0.02     # the rise in validation RMSE that the removals may cost
