name: abs_sine
