# The dead zone, then stepwise regression.
name: both
width: 0.1          # a node is dead if its outgoing weights and threshold lie within +/- this
significance: 0.05  # the level of the F test
tolerance: 0.02     # the rise in validation RMSE that the removals may cost
