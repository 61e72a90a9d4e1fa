"""The one blending rule: shares of at least 0 that add up to 1, from the parts' out-of-fold errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from bptorch.blend.assembly import Fitted
from bptorch.ensembles.training_data import TrainingData

_DOUBT = 1.0  # over the root of the rows: how far the errors' covariances are doubted
_LEAST_SHARE = 0.03  # a smaller one is not worth its weights
_CLEARLY = 2.0  # standard errors


def _judged(fitted: Sequence[Fitted], rows: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """The parts' values, (parts, rows, outputs), and the weight of each cell that all of them have."""
    values = np.array([one.validation for one in fitted])
    return values, rows.weights[:, None] * np.isfinite(values + rows.truth).all(axis=0)


def relative_targets(fitted: Sequence[Fitted], rows: TrainingData) -> list[int]:
    """Those whose errors are clearly more alike as shares of the value than in the target's units."""
    values, weights = _judged(fitted, rows)
    found = []
    for target in sorted({target for one in fitted for target in one.part.logs}):
        known = weights[:, target] > 0
        truth, own = rows.truth[known, target], values[:, known, target]
        if not known.any():
            continue
        costs = []  # of each row under Laplace errors, for the best part on each scale
        for misses, stretch in ((own - truth, 0), (np.log(own) - np.log(truth), np.log(truth))):
            sizes = np.abs(misses)[np.abs(misses).mean(axis=1).argmin()] + 1e-300
            costs.append(np.log(sizes.mean()) + sizes / sizes.mean() + stretch)
        gains = costs[0] - costs[1]
        every = all(target in one.part.logs for one in fitted)
        if every or gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains)):
            found.append(target)
    return found


def shares(fitted: Sequence[Fitted], rows: TrainingData, relative: list[int]) -> list[float]:
    """For ``relative`` targets, errors of the logarithm count too. Some networks always have a share."""
    values, weights = _judged(fitted, rows)
    misses = [(values - rows.truth) / rows.spreads]
    if relative:
        logs = np.log(values[..., relative]) - np.log(rows.truth[:, relative])
        misses.append(np.zeros_like(values))
        misses[1][..., relative] = logs
    covariance = np.zeros((len(fitted), len(fitted)))
    for one in misses:
        flat = np.where(weights > 0, one * np.sqrt(weights), 0).reshape(len(fitted), -1).clip(-1e100, 1e100)
        products = flat @ flat.T + 1e-200 * np.eye(len(flat))
        covariance += products / products.diagonal().min()
    networks = np.array([one.ensemble is not None for one in fitted])
    discounts = np.array([one.discount for one in fitted])
    covariance *= np.outer(discounts, discounts)
    # Least squares on the errors scaled to 1, which is well conditioned however much their sizes differ.
    sizes = np.sqrt(covariance.diagonal() / covariance.diagonal().min())
    doubt = _DOUBT / np.sqrt(rows.groups.max() + 1)
    root = np.linalg.cholesky(
        covariance / np.outer(sizes, sizes) / covariance.diagonal().min() + doubt * np.eye(len(sizes))
    )
    found = nnls(np.vstack([root.T, 1 / sizes]), np.append(np.zeros(len(sizes)), 1))[0] / sizes
    found /= found.sum()
    found[found < _LEAST_SHARE] = 0
    if not found[networks].any():
        best = np.where(networks, sizes, np.inf).argmin()
        found[best] = min(_LEAST_SHARE, 0.1 / sizes[best])
    return list(map(float, found / found.sum()))


def blended_validation(fitted: Sequence[Fitted], rows: TrainingData, relative: list[int]) -> np.ndarray:
    """The blend's out-of-fold values. Each fold's shares come from the others, or they would flatter it."""
    values = np.array([one.validation for one in fitted])
    blended = np.empty_like(values[0])
    for held in (rows.folds == fold for fold in np.unique(rows.folds)):
        own = np.array(shares(fitted, replace(rows, weights=rows.weights * ~held), relative))
        blended[held] = np.tensordot(own, values[:, held], 1)
    return blended
