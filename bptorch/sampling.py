"""Fewer rows, where all of them would be too slow to use or too many to see."""

import numpy as np


def sample(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """All the rows or, if there are more than ``most``, a random choice of them in their own order.

    Every k-th row would not do: a table in which two treatments alternate would lose one of them.
    """
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]
