"""Whether rows that are neighbours in time resemble each other, so that a random split would flatter."""

import numpy as np
import pandas as pd

_FEWEST_ROWS, _MOST_ROWS = 16, 3_000
_MOST_LEVELS = 20  # an input with so few values is a setting, such as a dose
_ROWS_A_TERM = 8
_LIKENESS = 0.25  # a correlation between neighbours


def drifts(inputs: pd.DataFrame, targets: pd.DataFrame, classes: bool) -> bool:
    """For rows in the order of time.

    A table that was measured one dose or class after another also has like neighbours. So the likeness
    must be one that the inputs do not explain or, for classes, one that the class does not.
    """
    inputs, targets = inputs.iloc[-_MOST_ROWS:], targets.iloc[-_MOST_ROWS:]
    if len(inputs) < _FEWEST_ROWS:
        return False
    if not classes:
        return bool(_like_neighbours(_unexplained(targets, inputs)).any())
    labels = pd.get_dummies(targets.astype(str), dtype=float)
    alike = _like_neighbours(_unexplained(inputs.select_dtypes("number"), targets.astype(str)))
    return bool(_like_neighbours((labels - labels.mean()).to_numpy()).any() and alike.any())


def _unexplained(effects: pd.DataFrame, causes: pd.DataFrame) -> np.ndarray:
    """What a sum of smooth functions of single causes leaves of each effect's ranks."""
    rows, ranks = len(causes), effects.rank(pct=True).fillna(0.5).to_numpy()
    degree = int(np.clip(rows // _ROWS_A_TERM // causes.shape[1], 1, 8))
    terms = []
    for _, cells in causes.items():
        if cells.nunique() <= min(_MOST_LEVELS, rows / 3):
            terms.append(pd.get_dummies(cells, dtype=float).to_numpy())
        elif pd.api.types.is_numeric_dtype(cells):
            terms.append(
                np.polynomial.legendre.legvander(2 * cells.rank(pct=True).fillna(0.5) - 1, degree)[:, 1:]
            )
    design = np.column_stack([np.ones(rows), *terms])[:, : rows // 3]
    left = ranks - design @ np.linalg.lstsq(design, ranks, rcond=1e-10)[0]
    return left * (left.var(axis=0) > 0.005 * ranks.var(axis=0))  # a smooth rest of a clean curve is no drift


def _like_neighbours(values: np.ndarray) -> np.ndarray:
    correlation = (values[1:] * values[:-1]).sum(axis=0) / np.square(values).sum(axis=0).clip(1e-300)
    return correlation > max(_LIKENESS, 2.5 / len(values) ** 0.5)
