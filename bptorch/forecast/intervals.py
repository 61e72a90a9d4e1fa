"""The sizes of a forecast's errors at each step, from rolling origins."""

import numpy as np

_MOST_RESIDUALS = 199
_HALF_LIFE = 60  # origins, or half of them if that is more: older errors say less about the coming ones
_ORIGINS_TO_TRUST = 5  # that do not overlap; with fewer, the steps follow a smooth curve
_DOUBT = 0.6  # over their count: how much wider few errors must be taken


def step_residuals(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From (origins, steps, targets), oldest first, to ``Model.residuals``. All steps share one shape."""
    weights = 0.5 ** (np.arange(len(errors))[::-1] / max(_HALF_LIFE, len(errors) / 2))
    count = min(max((~np.isnan(errors)).sum(axis=(0, 1)).min(), 1), _MOST_RESIDUALS)
    each = [_of_target(np.abs(one), weights, steps, count) for one in np.moveaxis(errors, 2, 0)]
    return np.stack(each, axis=-1).reshape(count, -1)


def _of_target(sizes: np.ndarray, weights: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    weights = weights[:, None] * ~np.isnan(sizes)
    totals, logs = weights.sum(axis=0), np.log(steps)
    means = np.log((np.nansum(weights * sizes, axis=0) / totals.clip(1e-300)).clip(1e-300))
    centre, level = np.average(logs, weights=totals), np.average(means, weights=totals)
    slope = (totals * (logs - centre)) @ (means - level) / (totals @ np.square(logs - centre) + 1e-12)
    apart = totals / steps
    trust = apart / (apart + _ORIGINS_TO_TRUST)
    scales = np.exp(trust * means + (1 - trust) * (level + np.clip(slope, 0, 1.5) * (logs - centre)))
    known = weights > 0
    shape = np.quantile(
        (sizes / scales)[known],
        np.arange(1, count + 1) / (count + 1),
        weights=weights[known],
        method="inverted_cdf",
    )
    return np.outer(shape, scales * (1 + _DOUBT / np.sqrt(apart.clip(1))))
