name: ripple
