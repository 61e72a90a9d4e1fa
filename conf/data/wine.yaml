# The cultivar of 178 wines, from 13 measurements.
name: wine
