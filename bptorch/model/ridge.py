"""Least squares with the ridge term that has the lowest leave-one-out error."""

import numpy as np

from bptorch.model.part import Layer

# As shares of the largest eigenvalue. The floor keeps the weights small enough for float32.
RIDGES = np.logspace(-10, 1, 34)
CLASS_GAIN = 15.0  # from least squares' estimates of probabilities to softmax's scores, before calibration
_CHUNK_ROWS = 4096


def ridge_layer(a: np.ndarray, t: np.ndarray, weights: np.ndarray | None = None) -> Layer:
    """The linear map from ``a``, (rows, features), to ``t``, (rows, outputs). Its bias is not penalised.

    Rows count by their ``weights``, and a NaN in ``t`` does not count.
    """
    weights = np.ones(len(a)) if weights is None else weights
    if np.isnan(t).any():
        each = [ridge_layer(a, np.nan_to_num(one)[:, None], weights * ~np.isnan(one)) for one in t.T]
        return Layer(*map(np.concatenate, zip(*each, strict=True)))
    if a.shape[1] > len(a) + 1 and weights.any():  # the solution lies among the rows' own directions
        rotation = np.linalg.qr((a - weights @ a / weights.sum()).T)[0]
        weight, bias = ridge_layer(a @ rotation, t, weights)
        return Layer(weight @ rotation.T, bias)
    total, roots = weights.sum() or 1.0, np.sqrt(weights)[:, None]
    a_mean, t_mean = (np.einsum("r,rc->c", weights, one, dtype=float) / total for one in (a, t))
    parts = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(a), _CHUNK_ROWS)]
    gram, cross = np.zeros((a.shape[1],) * 2), np.zeros((a.shape[1], t.shape[1]))
    for part in parts:
        centred = (a[part] - a_mean) * roots[part]
        gram += centred.T @ centred
        cross += centred.T @ ((t[part] - t_mean) * roots[part])
    spectrum, basis = np.linalg.eigh(gram)
    gains = 1 / (spectrum.clip(0) + RIDGES[:, None] * (spectrum[-1] or 1.0))  # (ridges, features)
    solutions = (basis.T @ cross).T[:, None] * gains  # (outputs, ridges, features), in the basis

    errors = np.zeros(len(RIDGES))
    for part in parts:
        turned = basis.T @ ((a[part] - a_mean) * roots[part]).T
        room = (1 - weights[part] / total - gains @ np.square(turned)).clip(1e-12)  # 1 less the leverage
        misses = solutions @ turned
        misses -= ((t[part] - t_mean) * roots[part]).T[:, None]
        errors += (np.einsum("oir,oir->ir", misses, misses) / np.square(room)).sum(axis=1)
    weight = solutions[:, errors.argmin()] @ basis.T
    return Layer(weight, t_mean - weight @ a_mean)
