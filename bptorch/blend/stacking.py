"""Stacking: non-negative weights that add up to 1, fitted to the parts' out-of-fold errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from bptorch.blend.candidates import TrainedPart
from bptorch.ensembles.training_data import TrainingData

_SHRINKAGE = 1.0  # of the errors' covariance matrix; divided by the square root of the row count
_LEAST_WEIGHT = 0.03  # a part with a smaller stacking weight is dropped, as it is not worth its size
_CLEARLY = 2.0  # standard errors


def _common_cells(trained: Sequence[TrainedPart], data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """The parts' values, (parts, rows, outputs), and the weight of each cell that all of them have."""
    values = np.array([result.validation for result in trained])
    return values, data.weights[:, None] * np.isfinite(values + data.truth).all(axis=0)


def relative_targets(trained: Sequence[TrainedPart], data: TrainingData) -> list[int]:
    """The targets whose errors clearly fit a relative (log) scale better than an absolute scale."""
    values, weights = _common_cells(trained, data)
    found = []
    for target in sorted({target for result in trained for target in result.part.logs}):
        known = weights[:, target] > 0
        truth = data.truth[known, target]
        predicted = values[:, known, target]
        if not known.any():
            continue
        costs = []  # each row's negative log likelihood under Laplace errors, for the best part on each scale
        for errors, log_jacobian in (
            (predicted - truth, 0),
            (np.log(predicted) - np.log(truth), np.log(truth)),
        ):
            sizes = np.abs(errors)[np.abs(errors).mean(axis=1).argmin()] + 1e-300
            costs.append(np.log(sizes.mean()) + sizes / sizes.mean() + log_jacobian)
        gains = costs[0] - costs[1]
        every = all(target in result.part.logs for result in trained)
        if every or gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains)):
            found.append(target)
    return found


def stacking_weights(trained: Sequence[TrainedPart], data: TrainingData, relative: list[int]) -> list[float]:
    """Stacking weights by non-negative least squares, with shrinkage of the error covariance.

    For ``relative`` targets, errors of the logarithm count too. At least one part with networks gets a
    weight.
    """
    values, weights = _common_cells(trained, data)
    error_scales = [(values - data.truth) / data.spreads]
    if relative:
        logs = np.log(values[..., relative]) - np.log(data.truth[:, relative])
        error_scales.append(np.zeros_like(values))
        error_scales[1][..., relative] = logs
    covariance = np.zeros((len(trained), len(trained)))
    for errors in error_scales:
        flat = (
            np.where(weights > 0, errors * np.sqrt(weights), 0).reshape(len(trained), -1).clip(-1e100, 1e100)
        )
        products = flat @ flat.T + 1e-200 * np.eye(len(flat))
        covariance += products / products.diagonal().min()
    networks = np.array([result.ensemble is not None for result in trained])
    discounts = np.array([result.discount for result in trained])
    covariance *= np.outer(discounts, discounts)
    # Each part's errors are scaled to 1, so the problem is well conditioned however much their sizes differ.
    sizes = np.sqrt(covariance.diagonal() / covariance.diagonal().min())
    shrinkage = _SHRINKAGE / np.sqrt(data.groups.max() + 1)
    root = np.linalg.cholesky(
        covariance / np.outer(sizes, sizes) / covariance.diagonal().min() + shrinkage * np.eye(len(sizes))
    )
    found = nnls(np.vstack([root.T, 1 / sizes]), np.append(np.zeros(len(sizes)), 1))[0] / sizes
    found /= found.sum()
    found[found < _LEAST_WEIGHT] = 0
    if not found[networks].any():
        best = np.where(networks, sizes, np.inf).argmin()
        found[best] = min(_LEAST_WEIGHT, 0.1 / sizes[best])
    return list(map(float, found / found.sum()))


def stacked_validation(trained: Sequence[TrainedPart], data: TrainingData, relative: list[int]) -> np.ndarray:
    """The blend's out-of-fold values.

    Each fold uses stacking weights that were fitted to the other folds. Otherwise the errors would be
    optimistic.
    """
    values = np.array([result.validation for result in trained])
    blended = np.empty_like(values[0])
    for held in (data.folds == fold for fold in np.unique(data.folds)):
        weights = np.array(stacking_weights(trained, replace(data, weights=data.weights * ~held), relative))
        blended[held] = np.tensordot(weights, values[:, held], 1)
    return blended
