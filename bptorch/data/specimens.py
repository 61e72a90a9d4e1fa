"""Specimens that were each measured along a sweep of some inputs, such as a curve against time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.groups import shared_values
from bptorch.sampling import sample

_FEWEST_SPECIMENS = 5
_USUAL_SWEPT = 3  # more inputs may be swept if as many others describe the specimens
_MOST_INPUTS = 40
_SEARCHED_ROWS = 10_000  # the first ones, and as many random ones
_EVEN = 0.75  # the share of equal steps between evenly spaced levels
_SWEEP = 1.5  # a swept input multiplies the number of distinct rows by at least this
# The public tables of specimens fill up to 0.07 of their grid, and designs 0.18 or more; see ``_fill``.
_MOST_FILL = 0.12


class Specimens(NamedTuple):
    groups: np.ndarray
    described_by: list[str]  # the inputs that are constant within each specimen


def swept_specimens(inputs: pd.DataFrame) -> Specimens | None:
    """The largest blocks of rows that agree in all inputs but the swept ones, unless they form a design."""
    if not 2 < inputs.shape[1] <= _MOST_INPUTS:
        return None
    every = np.arange(len(inputs))
    rows = inputs.iloc[np.union1d(every[:_SEARCHED_ROWS], sample(every, _SEARCHED_ROWS))].drop_duplicates()
    rows = rows.loc[:, rows.nunique(dropna=False) > 1]
    # A block's key is the sum of a random number for each of its cells, so leaving a column out is quick.
    draws = np.random.default_rng(0).integers(2**63, size=(rows.shape[1], len(rows) + 1), dtype=np.uint64)
    cells = {name: row[pd.factorize(rows[name])[0]] for name, row in zip(rows, draws, strict=True)}
    levels = {name: len(pd.unique(column)) for name, column in cells.items()}
    keys = sum(cells.values(), np.zeros(len(rows), np.uint64))
    found = None
    count = len(rows)
    most_swept = min(max(_USUAL_SWEPT, len(cells) // 2), len(cells) - 2)
    if sum(_SWEEP * distinct > count for distinct in levels.values()) > most_swept:
        return None
    for _ in range(most_swept):
        swept = min(cells, key=lambda name: (len(pd.unique(keys - cells[name])), -levels[name]))
        keys = keys - cells.pop(swept)
        _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
        if _SWEEP * len(sizes) <= count and _are_specimens(rows[list(cells)].iloc[firsts], sizes):
            found = list(cells)
            count = len(sizes)
        elif found and _SWEEP * len(sizes) > count:
            break
    return Specimens(shared_values(inputs[found]), found) if found else None


def _are_specimens(blocks: pd.DataFrame, sizes: np.ndarray) -> bool:
    """``blocks`` has a row for each block, and ``sizes`` its number of rows."""
    shared = sizes[sizes > 1]
    if len(shared) < _FEWEST_SPECIMENS or not sizes.max() <= sizes.sum() / 2 <= shared.sum():
        return False
    for name, values in blocks.select_dtypes("number").items():
        if not (steps := np.diff(np.sort(values.to_numpy(float, na_value=np.nan)))).all():
            continue
        if (steps == 1).all():
            blocks = blocks.drop(columns=name)  # it only numbers the blocks
        elif np.isclose(steps, np.median(steps), rtol=1e-3, atol=0).mean() >= _EVEN:
            return False  # it is a factor with evenly spaced levels, and the others follow from it
    return blocks.shape[1] > 1 and _fill(blocks) < _MOST_FILL


def _fill(blocks: pd.DataFrame) -> float:
    """The rows' entropy, from 0 if one column determines the others to 1 if the columns form a full grid."""
    shares = [cells.value_counts(normalize=True, dropna=False).to_numpy() for _, cells in blocks.items()]
    entropies = np.array([-(share @ np.log(share + 1e-300)) for share in shares])
    return float((np.log(len(blocks)) - entropies.max()) / (entropies.sum() - entropies.max()))
