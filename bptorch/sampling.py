"""Subsampling rows, where all of them would be too slow to use or too many to plot."""

import numpy as np


def sample(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """All the rows or, if there are more than ``most``, a random sample in the original order.

    Taking every k-th row would be biased: a table in which two treatments alternate could lose one.
    """
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]
