# Exclusive or: 4 rows.
name: xor
