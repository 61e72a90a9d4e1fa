"""Whether rows that are neighbours in time resemble each other, so that a random split would flatter."""

from itertools import combinations

import numpy as np
import pandas as pd

from bptorch.data.groups import on_grid

_FEWEST_ROWS, _MOST_ROWS = 16, 3_000
_MOST_LEVELS = 20  # an input with so few values is a setting, such as a dose
_ROWS_A_TERM = 8
_LIKENESS = 0.25  # a correlation between neighbours


def drifts(inputs: pd.DataFrame, targets: pd.DataFrame, classes: bool) -> bool:
    """For rows in the order of time.

    A table that was measured one dose or class after another also has like neighbours. So the likeness
    must be one that the inputs or the class do not explain; and a grid of settings, or one run of rows for
    each class, does not count.
    """
    inputs, targets = inputs.iloc[-_MOST_ROWS:], targets.iloc[-_MOST_ROWS:]
    if len(inputs) < _FEWEST_ROWS:
        return False
    if not classes:
        swept = inputs.shape[1] > 1 and on_grid(inputs)
        return not swept and bool(_like_neighbours(_unexplained(targets, inputs)).any())
    codes = pd.factorize(targets.iloc[:, 0])[0]
    if np.count_nonzero(np.diff(codes)) == codes.max():
        return False
    labels = np.eye(codes.max() + 1)[codes]
    alike = _like_neighbours(_unexplained(inputs.select_dtypes("number"), targets.astype(str)))
    return bool(_like_neighbours(labels - labels.mean(axis=0)).any() and alike.any())


def wander(inputs: pd.DataFrame) -> bool:
    """Whether some input is like its neighbours in time."""
    ranks = inputs.iloc[-_MOST_ROWS:].select_dtypes("number").rank(pct=True).fillna(0.5).to_numpy()
    return bool(_like_neighbours(ranks - ranks.mean(axis=0)).any())


def _unexplained(effects: pd.DataFrame, causes: pd.DataFrame) -> np.ndarray:
    """What smooth functions of single causes, and products of two, leave of each effect's ranks."""
    rows, ranks = len(causes), effects.rank(pct=True).fillna(0.5).to_numpy()
    degree = int(np.clip(rows // _ROWS_A_TERM // causes.shape[1], 1, 8))
    numbers = 2 * causes.select_dtypes("number").rank(pct=True).fillna(0.5) - 1
    terms = []
    for name, cells in causes.items():
        if cells.nunique() <= min(_MOST_LEVELS, rows / 3):
            terms.append(pd.get_dummies(cells, dtype=float).to_numpy())
        elif name in numbers:
            terms.append(np.polynomial.legendre.legvander(numbers[name], degree)[:, 1:])
    if 1 < numbers.shape[1] ** 2 <= rows / _ROWS_A_TERM:
        terms += [one * other for one, other in combinations(numbers.to_numpy().T, 2)]
    design = np.column_stack([np.ones(rows), *terms])[:, : rows // 3]
    left = ranks - design @ np.linalg.lstsq(design, ranks, rcond=1e-10)[0]
    return left * (left.var(axis=0) > 0.005 * ranks.var(axis=0))  # a smooth rest of a clean curve is no drift


def _like_neighbours(values: np.ndarray) -> np.ndarray:
    correlation = (values[1:] * values[:-1]).sum(axis=0) / np.square(values).sum(axis=0).clip(1e-300)
    return correlation > max(_LIKENESS, 2.5 / len(values) ** 0.5)
