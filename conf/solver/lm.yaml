# Levenberg-Marquardt.
name: lm
bayesian: true      # Bayesian regularisation, as in MATLAB's trainbr
start: random       # or iga, with the settings of iga.yaml
