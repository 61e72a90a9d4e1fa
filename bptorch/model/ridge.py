"""Least squares with the ridge term that has the lowest leave-one-out error."""

import numpy as np

from bptorch.model.fitted import Layer

# As shares of the largest eigenvalue. The floor keeps the weights small enough for float32.
RIDGES = np.logspace(-10, 1, 34)
_CHUNK_ROWS = 4096


def ridge_layer(a: np.ndarray, t: np.ndarray) -> Layer:
    """The linear map from ``a``, (rows, features), to ``t``, (rows, outputs). Its bias is not penalised."""
    a_mean, t_mean = a.mean(axis=0, dtype=float), t.mean(axis=0, dtype=float)
    parts = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(a), _CHUNK_ROWS)]
    gram, cross = np.zeros((a.shape[1],) * 2), np.zeros((a.shape[1], t.shape[1]))
    for part in parts:
        centred = a[part] - a_mean
        gram += centred.T @ centred
        cross += centred.T @ (t[part] - t_mean)
    spectrum, basis = np.linalg.eigh(gram)
    gains = 1 / (spectrum.clip(0) + RIDGES[:, None] * (spectrum[-1] or 1.0))  # (ridges, features)
    solutions = gains[:, :, None] * (basis.T @ cross)  # (ridges, features, outputs), in the basis

    errors = np.zeros(len(RIDGES))
    for part in parts:
        turned = (a[part] - a_mean) @ basis
        leverage = 1 / len(a) + gains @ np.square(turned).T
        misses = t[part] - t_mean - turned @ solutions
        errors += np.square(misses / (1 - leverage).clip(1e-12)[:, :, None]).sum(axis=(1, 2))
    weight = (basis @ solutions[errors.argmin()]).T
    return Layer(weight, t_mean - weight @ a_mean)
