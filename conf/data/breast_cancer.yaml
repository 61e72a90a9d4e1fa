# The diagnosis of 569 tumours, from 30 measurements.
name: breast_cancer
