# Back-propagation by ManualSGD. A comment gives the value of auto for a plain network; a blend has others.
name: bp
rate: auto          # 0.01: the learning rate at the start, at most 1
output_rate: null   # the output layer's own rate
momentum: auto      # 0.5
adapt: guarded      # the rule for the rate; or printed, multiplicative, "off"
adapt_step: 0.002   # how fast the rate follows the error
tolerance: 1.5      # an epoch that multiplies the error by more is undone
batch_size: auto    # 1, or 16 on a GPU: rows in one update, or full
lasso: auto         # 0: group lasso; pulls each input's outgoing weights towards zero together
decay: auto         # 0: weight decay; pulls every weight towards zero
shuffle: true       # a new order of rows in each epoch
average: 0.9        # the old average's weight in the exponential moving average of the weights
backend: auto       # or compiled, matrix, torch, fused
start: random       # or iga, with the settings of iga.yaml; or a run's folder or model, for a warm start
