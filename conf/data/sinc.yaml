# (sin x1 / x1)(sin x2 / x2): a grid of 21 by 21, tested on 201 by 201.
name: sinc
