"""Ridge regression, with the penalty that has the lowest cross-validated error."""

import numpy as np

from bptorch.model.part import Layer

# As fractions of the largest eigenvalue. The floor keeps the weights small enough for float32.
RIDGES = np.logspace(-10, 1, 34)
_GCV_RIDGES = np.logspace(-5, 2, 15)  # as multiples of the mean eigenvalue
CLASS_GAIN = 15.0  # turns least-squares estimates of probabilities into logits, before calibration
_CHUNK_ROWS = 4096


class RidgePath:
    """The solutions for any penalty, from one eigendecomposition of XᵀX; ``cross`` is XᵀT."""

    def __init__(self, gram: np.ndarray, cross: np.ndarray) -> None:
        spectrum, self.basis = np.linalg.eigh(gram)
        self.spectrum = spectrum.clip(0)
        self.cross = self.basis.T @ cross

    def gains(self, penalties: np.ndarray) -> np.ndarray:
        """(penalties, directions)"""
        return 1 / (self.spectrum + penalties[:, None])

    def solution(self, gains: np.ndarray) -> np.ndarray:
        """(outputs, features), for one row of ``gains``."""
        return (self.cross.T * gains) @ self.basis.T


def ridge_layer(a: np.ndarray, t: np.ndarray, weights: np.ndarray | None = None) -> Layer:
    """Ridge regression from ``a``, (rows, features), to ``t``, (rows, outputs). The bias is not penalised.

    Rows count by their ``weights``, and a NaN in ``t`` is ignored. Leave-one-out cross-validation chooses the
    penalty.
    """
    weights = np.ones(len(a)) if weights is None else weights
    if np.isnan(t).any():
        layers = [
            ridge_layer(a, np.nan_to_num(column)[:, None], weights * ~np.isnan(column)) for column in t.T
        ]
        return Layer(*map(np.concatenate, zip(*layers, strict=True)))
    if a.shape[1] > len(a) + 1 and weights.any():  # the solution lies in the span of the rows
        rotation = np.linalg.qr((a - weights @ a / weights.sum()).T)[0]
        weight, bias = ridge_layer(a @ rotation, t, weights)
        return Layer(weight @ rotation.T, bias)
    total = weights.sum() or 1.0
    roots = np.sqrt(weights)[:, None]
    a_mean, t_mean = (np.einsum("r,rc->c", weights, array, dtype=float) / total for array in (a, t))
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(a), _CHUNK_ROWS)]
    gram = np.zeros((a.shape[1],) * 2)
    cross = np.zeros((a.shape[1], t.shape[1]))
    for chunk in chunks:
        centred = (a[chunk] - a_mean) * roots[chunk]
        gram += centred.T @ centred
        cross += centred.T @ ((t[chunk] - t_mean) * roots[chunk])
    path = RidgePath(gram, cross)
    gains = path.gains(RIDGES * (path.spectrum[-1] or 1.0))
    solutions = path.cross.T[:, None] * gains  # (outputs, ridges, directions)

    errors = np.zeros(len(RIDGES))
    for chunk in chunks:
        rotated = path.basis.T @ ((a[chunk] - a_mean) * roots[chunk]).T
        divisors = (1 - weights[chunk] / total - gains @ np.square(rotated)).clip(1e-12)  # 1 - leverage
        residuals = solutions @ rotated
        residuals -= ((t[chunk] - t_mean) * roots[chunk]).T[:, None]
        errors += (np.einsum("oir,oir->ir", residuals, residuals) / np.square(divisors)).sum(axis=1)
    weight = path.solution(gains[errors.argmin()])
    return Layer(weight, t_mean - weight @ a_mean)


def ridge_through_origin(x: np.ndarray, t: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The weights, (features, outputs), of a ridge regression with no bias.

    Generalised cross-validation (GCV) chooses the penalty, which suits the overlapping windows of a series.
    """
    roots = np.ones((len(x), 1)) if weights is None else np.sqrt(weights)[:, None]
    x, t = x * roots, t * roots
    path = RidgePath(x.T @ x, x.T @ t)
    gains = path.gains(_GCV_RIDGES * path.spectrum.mean() + 1e-12)
    squared_errors = np.square(t).sum() - (2 * gains - gains**2 * path.spectrum) @ np.square(path.cross).sum(
        axis=1
    )
    freedom = (1 - gains @ path.spectrum / np.square(roots).sum()).clip(1e-3)
    return path.solution(gains[(squared_errors.clip(1e-12) / freedom**2).argmin()]).T
