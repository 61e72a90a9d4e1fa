"""Rows that must stay on one side of every split, because each would give the others away."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_FEWEST_SETTINGS = 12  # with fewer distinct inputs, as in a calibration, new rows will repeat them


def shared_values(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row, equal for rows that agree in every column."""
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]


def replicates(inputs: pd.DataFrame) -> np.ndarray | None:
    """The groups of rows with identical inputs, unless there are hardly any, or they should be split."""
    groups = shared_values(inputs)
    sizes = np.bincount(groups)
    one_category = inputs.shape[1] == 1 and not pd.api.types.is_numeric_dtype(inputs.iloc[:, 0])
    return groups if len(sizes) >= _FEWEST_SETTINGS and (sizes > 1).sum() > 1 and not one_category else None


def labelled_groups(labels: pd.DataFrame) -> np.ndarray:
    """The groups of rows that agree in these columns. A row with none of them is a group of its own."""
    groups, alone = shared_values(labels), labels.isna().all(axis=1).to_numpy()
    return pd.factorize(np.where(alone, -1 - np.arange(len(groups)), groups))[0]


def joined_groups(groupings: list[np.ndarray]) -> np.ndarray:
    """The smallest groups that keep those of every grouping whole."""
    rows = np.tile(np.arange(len(groupings[0])), len(groupings))
    firsts = np.concatenate([np.unique(one, return_index=True)[1][one] for one in groupings])
    links = coo_array((np.ones(len(rows)), (rows, firsts)), shape=(len(groupings[0]),) * 2)
    return connected_components(links, directed=False)[1].astype(np.int64)
