"""Rows that must stay on one side of every split, because each would give the others away."""

import math

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bptorch.data.column_names import REPEAT_NAME
from bptorch.names import fold

_FEWEST_SETTINGS = 5
# A grid of settings is small if it has under so many, or so few levels a side that were measured so often.
_SMALL_GRID, _MOST_LEVELS, _MANY_REPEATS = 12, 30, 10


def shared_values(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row, equal for rows that agree in every column."""
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]


def replicates(inputs: pd.DataFrame) -> np.ndarray | None:
    """The groups of rows with identical inputs, unless there are hardly any.

    Nor where the settings are few, as in a calibration: new rows will repeat them, so held-out rows may too.
    """
    counters = [name for name in inputs if REPEAT_NAME.fullmatch(fold(name))]
    inputs = inputs.drop(columns=counters[: inputs.shape[1] - 1])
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
    groups, alone = shared_values(labels), labels.isna().all(axis=1).to_numpy()
    return pd.factorize(np.where(alone, -1 - np.arange(len(groups)), groups))[0]


def joined_groups(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The smallest groups that keep both kinds whole. If they cross, like subjects and doses, the first."""
    rows = np.tile(np.arange(len(groups)), 2)
    firsts = np.concatenate([np.unique(one, return_index=True)[1][one] for one in (groups, others)])
    links = coo_array((np.ones(len(rows)), (rows, firsts)), shape=(len(groups),) * 2)
    count, joined = connected_components(links, directed=False)
    return joined.astype(np.int64) if count > min(groups.max(), others.max()) / 2 + 1 else groups
