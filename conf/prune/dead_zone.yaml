# Remove nodes whose weights are all small.
name: dead_zone
width: 0.1          # a node is dead if its outgoing weights and threshold lie within +/- this
tolerance: 0.02     # the rise in validation RMSE that the removals may cost
