"""The noise model: how the size of the errors varies from row to row (heteroscedasticity)."""

from typing import NamedTuple, Self

import numpy as np

from bptorch.model.graph import Graph

_MOST_VARIABLES = 3
_ROWS_PER_VARIABLE = 25
_FALSE_ALARM = 0.02  # the probability that constant noise is wrongly found to vary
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
        """Fit to out-of-fold ``values`` and their absolute ``errors``, which are NaN where there is none."""
        noise = cls(
            np.zeros((errors.shape[1], _MOST_VARIABLES), np.int64),
            *np.zeros((4, errors.shape[1], _MOST_VARIABLES)),
        )
        for target, (known, sizes) in enumerate(zip(~np.isnan(errors.T), errors.T, strict=True)):
            if known.sum() < _ROWS_PER_VARIABLE or not (cap := np.quantile(sizes[known], 0.98)):
                continue
            variables = np.column_stack([features[known], values[known, target]])
            low, high = np.quantile(variables, [0.01, 0.99], axis=0)
            middle, half = _middle_and_half(low, high)
            scaled = (variables.clip(low, high) - middle) / half
            chosen, weights = _gamma_regression(scaled, (sizes[known] / cap).clip(1e-3, 1))
            for array, entries in zip(noise, (chosen, low[chosen], high[chosen], *weights), strict=True):
                array[target, : len(chosen)] = entries
        return noise

    def add_terms(self, graph: Graph, features: int, values: int) -> list[int]:
        """Operations whose sum is the logarithm of each target's factor on the errors' size."""
        width = graph.width(features)
        zeros = np.zeros(len(self.variables))
        pool = graph.add("join", [features, values])
        terms = []
        for variables, low, high, slopes, curvatures in zip(*(array.T for array in self), strict=True):
            if slopes.any() or curvatures.any():
                positions = np.where(variables < width, variables, width + np.arange(len(variables)))
                clipped = graph.add("clip", graph.add("take", pool, positions), low, high)
                scaled = graph.add("standardise", clipped, *_middle_and_half(low, high))
                terms.append(graph.add("rescale", scaled, slopes, zeros))
                terms.append(graph.add("rescale", graph.add("square", scaled), curvatures, zeros))
        return terms


def _middle_and_half(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scaling of a range into -1 to 1."""
    half = np.where(high > low, high - low, 1) / 2
    return low + half, half


def _gamma_regression(variables: np.ndarray, sizes: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Gamma regression with a log link, fitted by iteratively reweighted least squares.

    Forward selection adds a variable and its square, as long as a score test finds one that explains the
    sizes better than chance.
    """
    centred = np.array([power - power.mean(axis=0) for power in (variables, np.square(variables))])
    lengths = np.square(centred).sum(axis=1) + 1e-9
    threshold = 2 * np.log(variables.shape[1] / _FALSE_ALARM)
    chosen: list[int] = []
    weights = np.zeros(0)
    logs = np.full(len(sizes), np.log(sizes.mean()))
    while len(chosen) < min(_MOST_VARIABLES, len(sizes) // _ROWS_PER_VARIABLE):
        residuals = sizes * np.exp(-logs) - 1
        scores = (np.square(residuals @ centred) / lengths).max(axis=0) / (residuals.var() + 1e-9)
        # The threshold is for the sum of two squared scores, and this is only the larger of the two.
        if scores.max() < threshold - 2:
            break
        chosen.append(int(scores.argmax()))
        design = np.concatenate(centred[:, :, chosen], axis=1)
        for _ in range(_ITERATIONS):
            working = logs + (sizes * np.exp(-logs) - 1).clip(max=3)
            weights = np.linalg.solve(design.T @ design + 0.5 * np.eye(design.shape[1]), design.T @ working)
            logs = working.mean() + design @ weights
    return chosen, weights.reshape(2, -1)
