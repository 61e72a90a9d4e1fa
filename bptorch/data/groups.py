"""Rows that must stay on one side of every split, because splitting them would leak information."""

import math

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bptorch.data.column_names import REPEAT_NAME
from bptorch.names import fold

_FEWEST_SETTINGS = 5
# A grid of settings is small if it has fewer than _SMALL_GRID points. It is also small if no input has more
# than _MOST_LEVELS levels and a point has more than _MANY_REPEATS rows on average.
_SMALL_GRID = 12
_MOST_LEVELS = 30
_MANY_REPEATS = 10


def shared_values(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row, equal for rows that agree in every column."""
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]


def without_counters(inputs: pd.DataFrame) -> pd.DataFrame:
    """The inputs, less those that only number the replicates."""
    counters = [name for name in inputs if REPEAT_NAME.fullmatch(fold(name))]
    return inputs.drop(columns=counters[: inputs.shape[1] - 1])


def replicates(inputs: pd.DataFrame) -> np.ndarray | None:
    """Each row's group of replicates (rows with identical inputs), or None if there are hardly any.

    It is also None for a small grid of settings, as in a calibration. New rows will repeat those settings,
    so held-out rows may repeat them too.
    """
    groups = shared_values(inputs)
    sizes = np.bincount(groups)
    if len(sizes) < _FEWEST_SETTINGS or (sizes > 1).sum() < max(2, len(sizes) / 100):
        return None
    if inputs.shape[1] == 1 and not pd.api.types.is_numeric_dtype(inputs.iloc[:, 0]):
        return None
    few = len(sizes) < _SMALL_GRID or (
        sizes.mean() > _MANY_REPEATS and inputs.nunique().max() <= _MOST_LEVELS
    )
    return None if few and on_grid(inputs) else groups


def on_grid(inputs: pd.DataFrame) -> bool:
    """Whether the rows hold at least half of all combinations of the inputs' levels, as a design does."""
    return bool(math.prod(inputs.nunique().clip(1).tolist()) <= 2 * (shared_values(inputs).max() + 1))


def labelled_groups(labels: pd.DataFrame) -> np.ndarray:
    """The groups of rows that agree in these columns. A row with none of them is a group of its own."""
    groups = shared_values(labels)
    alone = labels.isna().all(axis=1).to_numpy()
    return pd.factorize(np.where(alone, -1 - np.arange(len(groups)), groups))[0]


def joined_groups(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The smallest groups that split neither ``groups`` nor ``others``: their connected components.

    If the two are crossed, like subjects and doses, the result is ``groups``.
    """
    rows = np.tile(np.arange(len(groups)), 2)
    firsts = np.concatenate([np.unique(codes, return_index=True)[1][codes] for codes in (groups, others)])
    links = coo_array((np.ones(len(rows)), (rows, firsts)), shape=(len(groups),) * 2)
    count, joined = connected_components(links, directed=False)
    return joined.astype(np.int64) if count > min(groups.max(), others.max()) / 2 + 1 else groups
