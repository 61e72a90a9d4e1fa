"""From the ``data.*`` settings to a dataset."""
