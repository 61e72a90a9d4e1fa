"""Drift: rows that are neighbours in time are similar, so a random split would give an optimistic score."""

from itertools import combinations

import numpy as np
import pandas as pd

from bptorch.data.groups import on_grid

_FEWEST_ROWS = 16
_MOST_ROWS = 3_000
_MOST_LEVELS = 20  # an input with so few values is a setting, such as a dose
_ROWS_PER_TERM = 8
_LEAST_AUTOCORRELATION = 0.25


def drifts(inputs: pd.DataFrame, targets: pd.DataFrame, classes: bool) -> bool:
    """Whether the rows, which must be in the order of time, drift.

    A table that was measured one dose or one class after another also has similar neighbours. So only
    autocorrelation that the inputs or the class do not explain counts. A grid of settings does not count,
    and neither does a table with one unbroken run of rows for each class.
    """
    inputs, targets = inputs.iloc[-_MOST_ROWS:], targets.iloc[-_MOST_ROWS:]
    if len(inputs) < _FEWEST_ROWS:
        return False
    if not classes:
        designed = inputs.shape[1] > 1 and on_grid(inputs)
        return not designed and bool(_autocorrelated(_rank_residuals(targets, inputs)).any())
    codes = pd.factorize(targets.iloc[:, 0])[0]
    if np.count_nonzero(np.diff(codes)) == codes.max():
        return False
    labels = np.eye(codes.max() + 1)[codes]
    autocorrelated = _autocorrelated(_rank_residuals(inputs.select_dtypes("number"), targets.astype(str)))
    return bool(_autocorrelated(labels - labels.mean(axis=0)).any() and autocorrelated.any())


def any_autocorrelated(inputs: pd.DataFrame) -> bool:
    """Whether the ranks of any numeric input are autocorrelated in time."""
    ranks = inputs.iloc[-_MOST_ROWS:].select_dtypes("number").rank(pct=True).fillna(0.5).to_numpy()
    return bool(_autocorrelated(ranks - ranks.mean(axis=0)).any())


def _rank_residuals(responses: pd.DataFrame, predictors: pd.DataFrame) -> np.ndarray:
    """The residuals of a least-squares fit to each response's ranks.

    The terms are indicators or Legendre polynomials of single predictors, and products of two predictors.
    """
    rows = len(predictors)
    ranks = responses.rank(pct=True).fillna(0.5).to_numpy()
    degree = int(np.clip(rows // _ROWS_PER_TERM // predictors.shape[1], 1, 8))
    numbers = 2 * predictors.select_dtypes("number").rank(pct=True).fillna(0.5) - 1
    terms = []
    for name, cells in predictors.items():
        if cells.nunique() <= min(_MOST_LEVELS, rows / 3):
            terms.append(pd.get_dummies(cells, dtype=float).to_numpy())
        elif name in numbers:
            terms.append(np.polynomial.legendre.legvander(numbers[name], degree)[:, 1:])
    if 1 < numbers.shape[1] ** 2 <= rows / _ROWS_PER_TERM:
        terms += [first * second for first, second in combinations(numbers.to_numpy().T, 2)]
    design = np.column_stack([np.ones(rows), *terms])[:, : rows // 3]
    residuals = ranks - design @ np.linalg.lstsq(design, ranks, rcond=1e-10)[0]
    # A curve without noise leaves tiny, smooth residuals, which are not drift.
    return residuals * (residuals.var(axis=0) > 0.005 * ranks.var(axis=0))


def _autocorrelated(values: np.ndarray) -> np.ndarray:
    """For each centred column, whether its lag-1 autocorrelation is both large and significant."""
    correlation = (values[1:] * values[:-1]).sum(axis=0) / np.square(values).sum(axis=0).clip(1e-300)
    return correlation > max(_LEAST_AUTOCORRELATION, 2.5 / len(values) ** 0.5)
