"""Drift: rows that are neighbours in time are similar, so a random split would give an optimistic score."""

from itertools import combinations

import numpy as np
import pandas as pd

from bptorch.data.column_names import CLOCK_NAME
from bptorch.data.groups import on_grid
from bptorch.names import fold

_FEWEST_ROWS = 16
JUDGED_ROWS = 3_000  # the most rows that are worth passing
_MOST_LEVELS = 20  # an input with so few values is a setting, such as a dose
_ROWS_PER_TERM = 8
_LEAST_AUTOCORRELATION = 0.25
# Without dates, an input's autocorrelation must be higher. A random walk's is about 1 - 20 / rows.
_WANDERING = (0.5, 0.8)
_SHORTFALL_ROWS = 30
_CLASS_RUNS = 5  # without dates, fewer unbroken runs for each class are blocks
_ONE_WAY = 0.8  # a column that takes this share of its steps in one direction is sorted, or swept
# The largest tenth of a random walk's steps make 0.44 of their sum of squares. Past this, they are jumps.
_JUMPS = 0.8


def drifts(
    inputs: pd.DataFrame, targets: pd.DataFrame, classes: bool, dated: bool, clock: object = None
) -> bool:
    """Whether both the inputs and the target wander from row to row.

    If the rows are ``dated``, they must be in the order of time, and a steady trend counts too. Otherwise
    a trend may come from sorting. The input ``clock`` does not count as wandering.
    """
    if len(inputs) < _FEWEST_ROWS:
        return False
    numbers = inputs.select_dtypes("number").drop(columns=[clock], errors="ignore")
    gradual = numbers.loc[:, _moves_gradually(numbers)]
    if dated:
        wanders = bool(_autocorrelated(_centred_ranks(gradual, 0)).any())
    else:
        # A clock is always sorted, and is no sign of drift either.
        clocks = [name for name in numbers if CLOCK_NAME.search(fold(name))]
        numbers, gradual = (frame.drop(columns=clocks, errors="ignore") for frame in (numbers, gradual))
        least = float(np.clip(1 - _SHORTFALL_ROWS / len(inputs), *_WANDERING))
        wanders = bool(
            _autocorrelated(_centred_ranks(gradual, 3), least).any()
            and not _runs_one_way(numbers).any()
            and not _runs_one_way(targets.select_dtypes("number")).any()
        )
    return wanders and _target_drifts(inputs, targets, classes, 1 if dated else _CLASS_RUNS)


def _target_drifts(inputs: pd.DataFrame, targets: pd.DataFrame, classes: bool, runs: int) -> bool:
    """Whether the target has autocorrelation that the inputs do not explain.

    A table that was measured one dose or one class after another also has similar neighbours. So a grid of
    settings does not count, and neither does a table with up to so many unbroken ``runs`` for each class.
    """
    if not classes:
        designed = inputs.shape[1] > 1 and on_grid(inputs)
        return not designed and bool(_autocorrelated(_rank_residuals(targets, inputs)).any())
    codes = pd.factorize(targets.iloc[:, 0])[0]
    if np.count_nonzero(np.diff(codes)) < runs * (codes.max() + 1):
        return False
    labels = np.eye(codes.max() + 1)[codes]
    autocorrelated = _autocorrelated(_rank_residuals(inputs.select_dtypes("number"), targets.astype(str)))
    return bool(_autocorrelated(labels - labels.mean(axis=0)).any() and autocorrelated.any())


@np.errstate(all="ignore")
def _steps(numbers: pd.DataFrame) -> np.ndarray:
    values = numbers.to_numpy(float, na_value=np.nan)
    return np.nan_to_num(np.diff(values / np.fmax.reduce(np.abs(values)), axis=0))


def _moves_gradually(numbers: pd.DataFrame) -> np.ndarray:
    """For each column, whether it changes by many small steps, and not by a jump at each new block."""
    squares = np.sort(np.square(_steps(numbers)), axis=0)
    return squares[-len(squares) // 10 :].sum(axis=0) < _JUMPS * squares.sum(axis=0)


def _runs_one_way(numbers: pd.DataFrame) -> np.ndarray:
    """For each column, whether it is sorted, or sorted within blocks. A rare switch does not count."""
    steps = _steps(numbers)
    ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (np.maximum(ups, downs) >= _ONE_WAY * (ups + downs)) & (ups + downs > len(numbers) / 10)


def _centred_ranks(numbers: pd.DataFrame, degree: int) -> np.ndarray:
    """Each column's ranks, less a polynomial in the row's position."""
    ranks = numbers.rank(pct=True).fillna(0.5).to_numpy(float)
    trends = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, len(ranks)), degree))[0]
    return ranks - trends @ (trends.T @ ranks)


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


def _autocorrelated(values: np.ndarray, least: float = _LEAST_AUTOCORRELATION) -> np.ndarray:
    """For each centred column, whether its lag-1 autocorrelation is both large and significant."""
    correlation = (values[1:] * values[:-1]).sum(axis=0) / np.square(values).sum(axis=0).clip(1e-300)
    return correlation > max(least, 2.5 / len(values) ** 0.5)
