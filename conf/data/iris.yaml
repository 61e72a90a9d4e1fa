# The species of 150 flowers, from 4 measurements.
name: iris
