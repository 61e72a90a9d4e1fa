name: stepwise
