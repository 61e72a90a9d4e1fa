# 21 points of a damped wave.
name: ripple
