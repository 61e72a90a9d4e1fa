# Levenberg-Marquardt.
name: lm
bayesian: true      # Bayesian regularisation, as in MATLAB's trainbr
relevance: false    # automatic relevance determination: a prior for each input, which shrinks unused ones
start: random       # or iga, with the settings of iga.yaml; or a run's folder or model, for a warm start
