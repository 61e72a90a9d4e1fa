name: digits
