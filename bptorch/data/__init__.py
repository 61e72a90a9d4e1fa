"""From a table to the rows, columns and splits of one run."""
