"""Where a forecast's rows lie in time."""

import numpy as np

from bptorch.data.dataset import Dataset


def future_rows(dataset: Dataset) -> np.ndarray:
    """The rows after the last known value."""
    return np.arange(np.flatnonzero(dataset.split != "unlabelled")[-1] + 1, len(dataset.split))


def time_labels(dataset: Dataset) -> tuple[str, np.ndarray]:
    """The first column that tells all rows apart, the future ones too; failing that, the row numbers."""
    for name, column in dataset.cells.items():
        if name not in dataset.targets.columns and column.notna().all() and column.is_unique:
            return str(name), column.to_numpy(dtype=object)
    return "row", dataset.cells.index.to_numpy()
