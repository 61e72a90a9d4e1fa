"""How close predictions come. A figure that is undefined, or too large or small for a float, is None."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Scores = dict[str, Any]

_ZERO = 1e-12  # a value this small beside the largest is a rounded zero, such as sin(π)


def finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def mean(values: np.ndarray) -> float:
    """The mean, with no overflow near the ends of the float range."""
    size = float(np.abs(values).max())
    return float((values / size).mean()) * size if 0 < size < math.inf else size


def root_mean_square(values: np.ndarray) -> float:
    """With no overflow or underflow in the squares."""
    size = float(np.abs(values).max())
    return math.sqrt(np.square(values / size).mean()) * size if 0 < size < math.inf else size


def regression_scores(actual: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> Scores:
    """Both arrays are (rows, targets). Several targets pool their errors and average their R²."""
    with np.errstate(all="ignore"):
        each = [_error_scores(one, other) for one, other in zip(actual.T, predicted.T, strict=True)]
        if len(each) == 1:
            return {"rows": len(actual), **each[0]}
        pooled = _error_scores(actual.ravel(), predicted.ravel())
    for key in ("mape", "r2"):
        figures = [scores[key] for scores in each]
        pooled[key] = None if None in figures else mean(np.array(figures))
    return {"rows": len(actual), **pooled, "per_target": dict(zip(names, each, strict=True))}


def _error_scores(actual: np.ndarray, predicted: np.ndarray) -> Scores:
    errors, sizes = actual - predicted, np.abs(actual)
    rmse = root_mean_square(errors)
    sse = rmse * rmse * len(errors)
    unexplained = rmse / root_mean_square(actual - mean(actual)) if actual.min() < actual.max() else math.nan
    return {
        "rmse": finite(rmse),
        "mae": finite(mean(np.abs(errors))),
        "mape": finite(mean(np.abs(errors) / sizes)) if sizes.min() > _ZERO * sizes.max() else None,
        "r2": finite(1 - unexplained * unexplained),
        "sse": finite(sse) if sse or not rmse else None,
    }


def class_scores(actual: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> Scores:
    """Both arrays hold positions in ``classes``."""
    hits, present, chosen = (
        np.bincount(codes, minlength=len(classes)).tolist()
        for codes in (actual[actual == predicted], actual, predicted)
    )
    per_class = {
        str(label): {
            "rows": rows,
            "precision": right / picks if picks else None,
            "recall": right / rows if rows else None,
            "f1": 2 * right / (rows + picks) if rows + picks else None,
        }
        for label, right, rows, picks in zip(classes, hits, present, chosen, strict=True)
    }
    return {"rows": len(actual), "accuracy": sum(hits) / len(actual), "per_class": per_class}


def mean_and_spread(figures: Sequence[float | None]) -> Scores:
    """The figures of several rounds, with their mean and sample standard deviation."""
    values = np.array(figures, dtype=float)
    centre, count = mean(values), len(values)
    spread = root_mean_square(values - centre) * math.sqrt(count / (count - 1)) if count > 1 else None
    return {"mean": finite(centre), "std": finite(spread), "scores": list(figures)}
