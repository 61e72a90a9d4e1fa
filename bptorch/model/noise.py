"""How the size of the errors varies from row to row, which sets the width of each row's interval."""

from typing import NamedTuple, Self

import numpy as np

_MOST_VARIABLES, _ROWS_A_VARIABLE = 3, 25
_FALSE_ALARM = 0.02  # the chance that noise of one size is taken to vary
SPARSE = 3.0  # an interval is √(1 + this) times as wide at the distance that counts as far
_ITERATIONS = 12


class NoiseModel(NamedTuple):
    """The logarithm of an error's size is a quadratic in a few variables: features, or the prediction.

    Each array is (targets, ``_MOST_VARIABLES``). A variable is clipped to its training range.
    """

    variables: np.ndarray  # positions among the features; the one past the last is the prediction
    low: np.ndarray
    high: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, values: np.ndarray, errors: np.ndarray) -> Self:
        """From out-of-fold ``values`` and the sizes of their ``errors``; NaN where there is none."""
        spread = cls(
            np.zeros((errors.shape[1], _MOST_VARIABLES), np.int64),
            *np.zeros((4, errors.shape[1], _MOST_VARIABLES)),
        )
        for target, (known, sizes) in enumerate(zip(~np.isnan(errors.T), errors.T, strict=True)):
            if known.sum() < _ROWS_A_VARIABLE or not (cap := np.quantile(sizes[known], 0.98)):
                continue
            variables = np.column_stack([features[known], values[known, target]])
            low, high = np.quantile(variables, [0.01, 0.99], axis=0)
            chosen, weights = _gamma_regression(
                _scaled(variables, low, high), (sizes[known] / cap).clip(1e-3, 1)
            )
            for array, entries in zip(spread, (chosen, low[chosen], high[chosen], *weights), strict=True):
                array[target, : len(chosen)] = entries
        return spread

    def factors(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(rows, targets): what each row's interval is multiplied by."""
        own = features[:, self.variables.clip(max=features.shape[1] - 1)]
        scaled = _scaled(
            np.where(self.variables < features.shape[1], own, values[..., None]), self.low, self.high
        )
        return np.exp((scaled * self.slopes + np.square(scaled) * self.curvatures).sum(axis=-1))


def sparseness(distances: np.ndarray) -> np.ndarray:
    """(rows, 1): the same for a row's distance from the training rows."""
    return np.sqrt(1 + SPARSE * np.square(distances))[:, None]


def _scaled(variables: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Into -1 to 1."""
    return 2 * (variables.clip(low, high) - low) / np.where(high > low, high - low, 1) - 1


def _gamma_regression(variables: np.ndarray, sizes: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Adds a variable and its square for as long as one explains the sizes better than chance would."""
    centred = np.array([one - one.mean(axis=0) for one in (variables, np.square(variables))])
    lengths, bar = np.square(centred).sum(axis=1) + 1e-9, 2 * np.log(variables.shape[1] / _FALSE_ALARM)
    chosen, weights, logs = list[int](), np.zeros(0), np.full(len(sizes), np.log(sizes.mean()))
    while len(chosen) < min(_MOST_VARIABLES, len(sizes) // _ROWS_A_VARIABLE):
        misses = sizes * np.exp(-logs) - 1
        scores = (np.square(misses @ centred) / lengths).max(axis=0) / (misses.var() + 1e-9)
        if scores.max() < bar - 2:  # the larger of two squares, where the bar is for their sum
            break
        chosen.append(int(scores.argmax()))
        design = np.concatenate(centred[:, :, chosen], axis=1)
        for _ in range(_ITERATIONS):
            working = logs + (sizes * np.exp(-logs) - 1).clip(max=3)
            weights = np.linalg.solve(design.T @ design + 0.5 * np.eye(design.shape[1]), design.T @ working)
            logs = working.mean() + design @ weights
    return chosen, weights.reshape(2, -1)
