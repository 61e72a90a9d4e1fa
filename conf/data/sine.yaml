name: sine
