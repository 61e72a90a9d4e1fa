# Levenberg-Marquardt.
name: lm
bayesian: true      # Bayesian regularisation, as in MATLAB's trainbr
relevance: false    # a prior for each input, which silences idle ones
start: random       # or iga, with the settings of iga.yaml; or a run's folder or model to go on from
