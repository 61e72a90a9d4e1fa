# sin x: 11 training points and 361 test points.
name: sine
