"""A fitted model rewritten for places where bptorch is not installed."""
