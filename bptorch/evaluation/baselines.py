"""The rivals that a network has to beat. They learn the same cells with the same weights, untuned."""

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

# From features, targets and weights to a function that gives scaled targets, or the classes' probabilities.
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], Predict]

# A larger table's rivals learn from a sample of about this many cells.
_MOST_CELLS = {"linear": 4_000_000, "quadratic": 400_000, "trees": 400_000}
_FEWEST_ROWS = 2000
_ROWS_A_WEIGHT = 4  # with fewer, plain least squares follows the noise
_COLLINEAR = 1e-12  # a direction with this share of the largest variance is rounding error
_MOST_SQUARED = 8  # numeric inputs of a quadratic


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
    """What each baseline says of the ``held`` rows, (rows, targets or classes), after learning ``rows``."""
    if window := dataset.window:  # of what is known in advance, they get that of the time which they forecast
        given = [name for name, (one, back) in window.inputs.items() if one in window.series or not back]
        dataset = replace(dataset, inputs=dataset.inputs[given]) if window.every_step else dataset
    rows = sample(rows, max(_MOST_CELLS["linear"] // dataset.inputs.shape[1], _FEWEST_ROWS), seed)
    guard = guard and not dataset.series  # whose outliers are gaps already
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
    learners, usable = {"linear": linear}, np.flatnonzero(clean.weights)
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

    width, trained = ends[-1] + len(targets.scale), {}
    for name, learner in learners.items():
        used = sample(usable, max(_MOST_CELLS[name] // width, _FEWEST_ROWS), seed)
        x, t = (
            encode_inputs(inputs, clean.inputs.iloc[used]),
            targets.encode(targets.values(clean.targets.iloc[used])),
        )
        trained[name] = _of_measured(learner, x, t, clean.weights[used])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in trained}
    for some in np.array_split(held, 1 + len(held) * width // _MOST_CELLS["trees"]):
        x = encode_inputs(inputs, dataset.inputs.iloc[some])
        for name, predict in trained.items():
            parts[name].append(predict(x) * targets.scale + targets.centre)
    values = {name: np.concatenate(some) for name, some in parts.items()}
    if dataset.series is not None:
        values |= {name: steps[:, -1] for name, steps in naive_steps(dataset, held).items()}
    if classes is None:
        return values | {"mean": np.tile(targets.centre, (len(held), 1))}
    counts = np.bincount(pd.Index(classes).get_indexer(clean.targets.iloc[:, 0]), minlength=len(classes))
    return values | {"majority": np.tile(counts / counts.sum(), (len(held), 1))}


def _of_measured(learner: Learner, x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """Where some targets are empty, each is learnt from its own rows."""
    if not np.isnan(t).any():
        return learner(x, t, weights)
    each = [
        learner(x[known], one[known, None], weights[known])
        if known.sum() > 1
        else lambda x: np.zeros((len(x), 1))
        for one, known in zip(t.T, ~np.isnan(t.T), strict=True)
    ]
    return lambda x: np.hstack([predict(x) for predict in each])


def _least_squares(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """The solution of least norm or, with few rows a weight, a ridge chosen by leave-one-out error."""
    centre, level = (np.average(one, axis=0, weights=weights) for one in (x, t))
    roots = np.sqrt(weights)[:, None]
    features = (x - centre) * roots
    variances, directions = _principal_axes(features)
    if 0 < len(variances) > len(x) / _ROWS_A_WEIGHT - 1:
        weight = directions @ ridge_layer((x - centre) @ directions, t - level, weights).weight.T
    else:
        weight = directions @ (directions.T @ (features.T @ ((t - level) * roots)) / variances[:, None])
    return lambda x: (x - centre) @ weight + level


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares along the directions, (width, rank), in which centred features really vary."""
    from scipy.linalg import eigh, svd  # slow to import

    if features.shape[1] > len(features):
        _, lengths, axes = svd(features, full_matrices=False, check_finite=False)
        variances, directions = np.square(lengths), axes.T
    else:  # far quicker for many rows
        variances, directions = eigh(features.T @ features, check_finite=False)
    real = variances > _COLLINEAR * variances.max(initial=0)
    return variances[real], directions[:, real]


def _logistic(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
    """scikit-learn's, with its default penalty."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    given = None if (weights == 1).all() else weights
    return (
        LogisticRegression(max_iter=200, tol=1e-5).fit(x, t.argmax(axis=1), sample_weight=given).predict_proba
    )


def _quadratic(linear: Learner, numeric: np.ndarray) -> Learner:
    first, second = (numeric[side] for side in np.triu_indices(len(numeric)))

    def terms(x: np.ndarray) -> np.ndarray:
        return np.hstack([x, x[:, first] * x[:, second]])

    def learn(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Predict:
        predict = linear(terms(x), t, weights)
        return lambda x: predict(terms(x))

    return learn


def _by_scikit_learn(
    learner: Learner, classes: bool, x: np.ndarray, t: np.ndarray, weights: np.ndarray
) -> Predict:
    present = t.any(axis=0) if classes else np.ones(t.shape[1], bool)  # a round or a sample may lack a class
    places = np.eye(t.shape[1])[present]
    if classes and len(places) == 1:
        return lambda x: places.repeat(len(x), axis=0)
    # NumPy's and SciPy's pools of threads take turns here, and starve each other.
    with one_blas_thread(), _without_warnings():
        predict = learner(x, t[:, present], weights)
    return lambda x: predict(_bounded(x)) @ places


@shared
def _without_warnings(undo: ExitStack) -> None:
    """They are about settings that the user cannot change."""
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="sklearn")


def _bounded(x: np.ndarray) -> np.ndarray:
    """scikit-learn refuses what float32 cannot hold, as an outlier in a test row may be."""
    return np.nan_to_num(x).clip(-1e30, 1e30)
