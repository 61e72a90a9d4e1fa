"""The absolute errors of a forecast at each step, from rolling origins, for conformal prediction."""

import numpy as np

_MOST_RESIDUALS = 199
# In origins; half the number of origins is used if that is more. Older errors say less about future errors.
_HALF_LIFE = 60
# With fewer non-overlapping origins than this, a step's scale comes mostly from a power law in the step.
_SHRINKAGE_ORIGINS = 5
# Few errors need wider intervals: the scale grows by this fraction over √(non-overlapping origins).
_INFLATION = 0.6


def step_residuals(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From errors, (origins, steps, targets) and oldest first, to ``Uncertainty.residuals``.

    All steps share one distribution of errors, and each step has its own scale.
    """
    weights = 0.5 ** (np.arange(len(errors))[::-1] / max(_HALF_LIFE, len(errors) / 2))
    count = min(max((~np.isnan(errors)).sum(axis=(0, 1)).min(), 1), _MOST_RESIDUALS)
    per_target = [
        _of_target(np.abs(target_errors), weights, steps, count)
        for target_errors in np.moveaxis(errors, 2, 0)
    ]
    return np.stack(per_target, axis=-1).reshape(count, -1)


def _of_target(sizes: np.ndarray, weights: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    weights = weights[:, None] * ~np.isnan(sizes)
    totals = weights.sum(axis=0)
    logs = np.log(steps)
    means = np.log((np.nansum(weights * sizes, axis=0) / totals.clip(1e-300)).clip(1e-300))
    centre = np.average(logs, weights=totals)
    level = np.average(means, weights=totals)
    slope = (totals * (logs - centre)) @ (means - level) / (totals @ np.square(logs - centre) + 1e-12)
    non_overlapping = totals / steps
    step_weight = non_overlapping / (non_overlapping + _SHRINKAGE_ORIGINS)
    scales = np.exp(
        step_weight * means + (1 - step_weight) * (level + np.clip(slope, 0, 1.5) * (logs - centre))
    )
    known = weights > 0
    shape = np.quantile(
        (sizes / scales)[known],
        np.arange(1, count + 1) / (count + 1),
        weights=weights[known],
        method="inverted_cdf",
    )
    return np.outer(shape, scales * (1 + _INFLATION / np.sqrt(non_overlapping.clip(1))))
