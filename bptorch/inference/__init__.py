"""The public ``Model``: opening its file, and predicting the rows of a user's table."""
