"""The baselines that a network has to beat.

They are fitted to the same cells with the same row weights as the network, and are not tuned.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.cleaning import CleanRows
from bptorch.data.dataset import Dataset
from bptorch.evaluation.trees import Predict, fit_trees
from bptorch.forecast.steps import naive_steps
from bptorch.model.inputs import encode_inputs, fit_inputs
from bptorch.model.ridge import ridge_layer
from bptorch.model.targets import Targets
from bptorch.sampling import sample
from bptorch.threads import one_blas_thread, shared

# Takes features, targets and row weights. Returns a function that predicts scaled targets or probabilities.
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], Predict]

# On a larger table, each baseline is fitted to a sample of about this many cells.
_MOST_CELLS = {"linear": 4_000_000, "quadratic": 400_000, "trees": 400_000}
_FEWEST_ROWS = 2000
_ROWS_A_WEIGHT = 4  # with fewer rows per coefficient, ordinary least squares overfits
_COLLINEAR = 1e-12  # a direction with this fraction of the largest variance is rounding error
_MOST_SQUARED = 8  # the most numeric inputs for which a quadratic is fitted


@np.errstate(all="ignore")
def baseline_values(
    dataset: Dataset,
    rows: np.ndarray,
    held: np.ndarray,
    classes: Sequence[Any] | None,
    seed: int,
    guard: bool,
    rivals: bool,
) -> dict[str, np.ndarray]:
    """Fit each baseline to ``rows``, and predict the ``held`` rows as (rows, targets or classes)."""
    if window := dataset.window:
        # For a column that is known in advance, the baselines get only its value at the forecast time.
        given = [
            name for name, (column, back) in window.inputs.items() if column in window.series or not back
        ]
        dataset = replace(dataset, inputs=dataset.inputs[given]) if window.every_step else dataset
    rows = sample(rows, max(_MOST_CELLS["linear"] // dataset.inputs.shape[1], _FEWEST_ROWS), seed)
    guard = guard and not dataset.series  # the outliers of a series are already missing values
    clean = CleanRows.of(dataset, rows, guard)
    inputs = fit_inputs(clean.inputs, codes=guard)
    if classes is None:
        targets = Targets.of_numbers(clean.targets, "linear")
    else:
        targets = Targets(list(clean.targets), [0.0] * len(classes), [1.0] * len(classes), list(classes))
    ends = np.cumsum([len(item.features) for item in inputs])
    numeric = np.array(
        [end - 1 for item, end in zip(inputs, ends, strict=True) if len(item.features) == 1], int
    )
    linear: Learner = partial(_by_scikit_learn, _logistic, True) if classes else _least_squares
    learners = {"linear": linear}
    usable = np.flatnonzero(clean.weights)
    if (
        rivals
        and 0 < len(numeric) <= _MOST_SQUARED
        and ends[-1] + len(numeric) * (len(numeric) + 1) // 2 < len(usable)
    ):
        learners["quadratic"] = _quadratic(linear, numeric)
    if rivals:
        learners["trees"] = partial(
            _by_scikit_learn, partial(fit_trees, classes=bool(classes), seed=seed), bool(classes)
        )

    width = ends[-1] + len(targets.scale)
    trained = {}
    for name, learner in learners.items():
        used = sample(usable, max(_MOST_CELLS[name] // width, _FEWEST_ROWS), seed)
        x, t = (
            encode_inputs(inputs, clean.inputs.iloc[used]),
            targets.encode(targets.values(clean.targets.iloc[used])),
        )
        trained[name] = _of_measured(learner, x, t, clean.weights[used])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in trained}
    for chunk in np.array_split(held, 1 + len(held) * width // _MOST_CELLS["trees"]):
        x = encode_inputs(inputs, dataset.inputs.iloc[chunk])
        for name, predict in trained.items():
            parts[name].append(predict(x) * targets.scale + targets.centre)
    values = {name: np.concatenate(chunks) for name, chunks in parts.items()}
    if dataset.series is not None:
        values |= {name: steps[:, -1] for name, steps in naive_steps(dataset, held).items()}
    if classes is None:
        return values | {"mean": np.tile(targets.centre, (len(held), 1))}
    counts = np.bincount(pd.Index(classes).get_indexer(clean.targets.iloc[:, 0]), minlength=len(classes))
    return values | {"majority": np.tile(counts / counts.sum(), (len(held), 1))}


def _of_measured(learner: Learner, x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """If some target values are missing, each target is fitted to the rows that have it."""
    if not np.isnan(t).any():
        return learner(x, t, weights)
    predictors = [
        learner(x[known], target[known, None], weights[known])
        if known.sum() > 1
        else lambda x: np.zeros((len(x), 1))
        for target, known in zip(t.T, ~np.isnan(t.T), strict=True)
    ]
    return lambda x: np.hstack([predict(x) for predict in predictors])


def _least_squares(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """Minimum-norm least squares, or with few rows per coefficient, ridge regression (leave-one-out)."""
    centre, level = (np.average(array, axis=0, weights=weights) for array in (x, t))
    roots = np.sqrt(weights)[:, None]
    features = (x - centre) * roots
    variances, directions = _principal_axes(features)
    if 0 < len(variances) > len(x) / _ROWS_A_WEIGHT - 1:
        weight = directions @ ridge_layer((x - centre) @ directions, t - level, weights).weight.T
    else:
        weight = directions @ (directions.T @ (features.T @ ((t - level) * roots)) / variances[:, None])
    return lambda x: (x - centre) @ weight + level


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """PCA of centred features: the sum of squares along each axis, and the axes as (width, rank).

    Axes whose variance is only rounding error are left out.
    """
    from scipy.linalg import eigh, svd  # slow to import

    if features.shape[1] > len(features):
        _, lengths, axes = svd(features, full_matrices=False, check_finite=False)
        variances = np.square(lengths)
        directions = axes.T
    else:  # far quicker for many rows
        variances, directions = eigh(features.T @ features, check_finite=False)
    real = variances > _COLLINEAR * variances.max(initial=0)
    return variances[real], directions[:, real]


def _logistic(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """scikit-learn's logistic regression, with its default penalty."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    sample_weight = None if (weights == 1).all() else weights
    return (
        LogisticRegression(max_iter=200, tol=1e-5)
        .fit(x, t.argmax(axis=1), sample_weight=sample_weight)
        .predict_proba
    )


def _quadratic(linear: Learner, numeric: np.ndarray) -> Learner:
    first, second = (numeric[side] for side in np.triu_indices(len(numeric)))

    def terms(x: np.ndarray) -> np.ndarray:
        return np.hstack([x, x[:, first] * x[:, second]])

    def fit(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
        predict = linear(terms(x), t, weights)
        return lambda x: predict(terms(x))

    return fit


def _by_scikit_learn(
    learner: Learner, classes: bool, x: np.ndarray, t: np.ndarray, weights: np.ndarray
) -> Predict:
    present = t.any(axis=0) if classes else np.ones(t.shape[1], bool)  # a round or a sample may lack a class
    places = np.eye(t.shape[1])[present]
    if classes and len(places) == 1:
        return lambda x: places.repeat(len(x), axis=0)
    # NumPy and SciPy are called in turn here, and their thread pools would compete for the cores.
    with one_blas_thread(), _without_warnings():
        predict = learner(x, t[:, present], weights)
    return lambda x: predict(_bounded(x)) @ places


@shared
def _without_warnings(undo: ExitStack) -> None:
    """Hide scikit-learn's warnings, which are about settings that the user cannot change."""
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="sklearn")


def _bounded(x: np.ndarray) -> np.ndarray:
    """Clip to what float32 can hold. scikit-learn refuses more, and a test row may have an outlier."""
    return np.nan_to_num(x).clip(-1e30, 1e30)
