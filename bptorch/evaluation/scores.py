"""Scores of predictions. A score that is undefined, or too large or too small for a float, is None."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Scores = dict[str, Any]

_ZERO = 1e-12  # a value this small beside the largest is a rounded zero, such as sin(π)


def beyond(errors: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """How far ``errors`` (actual minus predicted) lie outside their intervals. 0 or less is inside."""
    return np.maximum(-errors - margins[..., 0], errors - margins[..., 1])


def finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def mean(values: np.ndarray) -> float:
    """The mean, with no overflow near the ends of the float range."""
    size = float(np.abs(values).max())
    return float((values / size).mean()) * size if 0 < size < math.inf else size


def root_mean_square(values: np.ndarray) -> float:
    """The root mean square, with no overflow or underflow in the squares."""
    size = float(np.abs(values).max())
    return math.sqrt(np.square(values / size).mean()) * size if 0 < size < math.inf else size


def standard_error(values: np.ndarray, groups: np.ndarray) -> float | None:
    """The cluster-robust standard error of the mean. Values in the same group may be correlated."""
    sums = np.bincount(groups, values - values.mean())[np.unique(groups)]
    return (
        finite(math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values)) if len(sums) > 1 else None
    )


def regression_scores(
    actual: np.ndarray, predicted: np.ndarray, names: Sequence[str], groups: np.ndarray | None = None
) -> Scores:
    """Both arrays are (rows, targets); a NaN in ``actual`` does not count. ``groups`` add a standard error.

    Several targets pool their errors and average their R².
    """

    def scored(columns: slice) -> Scores:
        rows, _ = cells = (~np.isnan(actual[:, columns])).nonzero()
        scores = _error_scores(
            actual[:, columns][cells], predicted[:, columns][cells], None if groups is None else groups[rows]
        )
        return {"rows": len(rows), **scores}

    with np.errstate(all="ignore"):
        pooled = scored(slice(None)) | {"rows": len(actual)}
        if len(names) == 1:
            return pooled
        per_target = [scored(slice(target, target + 1)) for target in range(len(names))]
    for key in ("mape", "r2"):
        figures = [scores[key] for scores in per_target]
        pooled[key] = None if None in figures else mean(np.array(figures))
    return {**pooled, "per_target": dict(zip(names, per_target, strict=True))}


def _error_scores(actual: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None) -> Scores:
    if not len(actual):
        return dict.fromkeys(
            ["rmse", "mae", "mape", "r2", "sse", *([] if groups is None else ["standard_error"])]
        )
    errors = actual - predicted
    sizes = np.abs(actual)
    rmse = root_mean_square(errors)
    sse = rmse * rmse * len(errors)
    unexplained = rmse / root_mean_square(actual - mean(actual)) if actual.min() < actual.max() else math.nan
    scores = {
        "rmse": finite(rmse),
        "mae": finite(mean(np.abs(errors))),
        "mape": finite(mean(np.abs(errors) / sizes)) if sizes.min() > _ZERO * sizes.max() else None,
        "r2": finite(1 - unexplained * unexplained),
        "sse": finite(sse) if sse or not rmse else None,
    }
    if groups is not None:
        relative = standard_error(np.square(errors / (rmse or 1)), groups)
        scores["standard_error"] = None if relative is None else finite(rmse * relative / 2)
    return scores


def class_scores(
    actual: np.ndarray, probabilities: np.ndarray, classes: Sequence[Any], groups: np.ndarray | None = None
) -> Scores:
    """``actual`` holds positions in ``classes``, and ``probabilities`` is (rows, classes)."""
    from sklearn.metrics import precision_recall_fscore_support, roc_auc_score  # slow to import

    predicted = probabilities.argmax(axis=1)
    codes = np.arange(len(classes))
    table = precision_recall_fscore_support(
        actual, predicted, labels=codes, average=None, zero_division=np.nan
    )
    per_class = {
        str(label): {
            "rows": int(rows),
            "precision": finite(precision),
            "recall": finite(recall),
            "f1": finite(f1),
        }
        for label, precision, recall, f1, rows in zip(classes, *table, strict=True)
    }
    recalls = table[1]
    counts = table[3]
    ranked = codes[(counts > 0) & (counts < len(actual)) & np.isfinite(probabilities).all()]
    areas = [roc_auc_score(actual == code, probabilities[:, code]) for code in ranked]
    scores = {
        "rows": len(actual),
        "accuracy": float((actual == predicted).mean()),
        "balanced_accuracy": float(recalls[counts > 0].mean()),
        "log_loss": finite(-np.log(probabilities[np.arange(len(actual)), actual].clip(_ZERO)).mean()),
        "auc": finite(np.mean(areas)) if areas else None,
        "per_class": per_class,
    }
    if groups is None:
        return scores
    # A sample with no mistake does not prove that there are none. This is Agresti and Coull's value for it.
    count = len(np.unique(groups))
    least = math.sqrt(2 * (count + 2) / (count + 4) ** 3)
    return scores | {"standard_error": max(standard_error(1.0 * (actual == predicted), groups) or 0, least)}


def of_target(scores: Scores, name: str) -> Scores:
    """One target's part of a group of scores."""
    return scores["per_target"][name] if "per_target" in scores else scores


def mean_and_std(figures: Sequence[float | None]) -> Scores:
    """The scores of several rounds, with their mean and sample standard deviation."""
    values = np.array([figure for figure in figures if figure is not None] or [math.nan])
    centre = mean(values)
    count = len(values)
    std = root_mean_square(values - centre) * math.sqrt(count / (count - 1)) if count > 1 else None
    return {"mean": finite(centre), "std": finite(std), "scores": list(figures)}
