"""The rivals that a network has to beat. They learn the same cells with the same weights, untuned."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.cleaning import CleanRows
from bptorch.data.dataset import Dataset
from bptorch.forecast.steps import naive_steps
from bptorch.model.inputs import encode_inputs, fit_inputs
from bptorch.model.ridge import ridge_layer
from bptorch.model.targets import Targets
from bptorch.sampling import sample
from bptorch.threads import one_blas_thread

Learnt = Callable[[np.ndarray], np.ndarray]  # from features to scaled targets, or to classes' probabilities
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], Learnt]  # takes features, targets and weights

# A larger table's rivals learn from a sample of about this many cells.
_MOST_CELLS = {"linear": 4_000_000, "quadratic": 400_000, "trees": 400_000}
_FEWEST_ROWS = 2000
_ROWS_A_WEIGHT = 4  # with fewer, plain least squares follows the noise
_COLLINEAR = 1e-12  # a direction with this share of the largest variance is rounding error
_MOST_SQUARED = 8  # numeric inputs of a quadratic
_ROWS_FOR_BOOSTING, _MOST_BOOSTED = 500, 3  # boosting needs that many rows, and fits each output alone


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
    clean = CleanRows.of(dataset, rows, guard)
    inputs = fit_inputs(clean.inputs, codes=guard and not dataset.window)
    if classes is None:
        targets = Targets.of_numbers(clean.targets, "linear")
    else:
        targets = Targets(list(clean.targets), [0.0] * len(classes), [1.0] * len(classes), list(classes))
    ends = np.cumsum([len(item.features) for item in inputs])
    numeric = np.array(
        [end - 1 for item, end in zip(inputs, ends, strict=True) if len(item.features) == 1], int
    )
    linear: Learner = _logistic if classes else _least_squares
    learners, usable = {"linear": linear}, np.flatnonzero(clean.weights)
    if (
        rivals
        and 0 < len(numeric) <= _MOST_SQUARED
        and ends[-1] + len(numeric) * (len(numeric) + 1) // 2 < len(usable)
    ):
        learners["quadratic"] = _quadratic(linear, numeric)
    if rivals:
        learners["trees"] = _trees(bool(classes), seed)

    width, learnt = ends[-1] + len(targets.scale), {}
    for name, learner in learners.items():
        used = sample(usable, max(_MOST_CELLS[name] // width, _FEWEST_ROWS), seed)
        x, t = (
            encode_inputs(inputs, clean.inputs.iloc[used]),
            targets.encode(targets.values(clean.targets.iloc[used])),
        )
        learnt[name] = _of_measured(learner, x, t, clean.weights[used])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in learnt}
    for some in np.array_split(held, 1 + len(held) * width // _MOST_CELLS["trees"]):
        x = encode_inputs(inputs, dataset.inputs.iloc[some])
        for name, predict in learnt.items():
            parts[name].append(predict(x) * targets.scale + targets.centre)
    values = {name: np.concatenate(some) for name, some in parts.items()}
    if dataset.series is not None:
        values |= {name: steps[:, -1] for name, steps in naive_steps(dataset, held).items()}
    if classes is None:
        return values | {"mean": np.tile(targets.centre, (len(held), 1))}
    counts = np.bincount(pd.Index(classes).get_indexer(clean.targets.iloc[:, 0]), minlength=len(classes))
    return values | {"majority": np.tile(counts / counts.sum(), (len(held), 1))}


def _of_measured(learner: Learner, x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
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


def _least_squares(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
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
    wide = features.shape[1] > len(features)
    variances, vectors = np.linalg.eigh(features @ features.T if wide else features.T @ features)
    real = variances > _COLLINEAR * variances.max(initial=0)
    variances, vectors = variances[real], vectors[:, real]
    return variances, features.T @ vectors / np.sqrt(variances) if wide else vectors


def _logistic(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
    """scikit-learn's, with its default penalty."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    return _classifier(LogisticRegression(max_iter=200, tol=1e-5), x, t, weights)


def _quadratic(linear: Learner, numeric: np.ndarray) -> Learner:
    first, second = (numeric[side] for side in np.triu_indices(len(numeric)))

    def terms(x: np.ndarray) -> np.ndarray:
        return np.hstack([x, x[:, first] * x[:, second]])

    def learn(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
        predict = linear(terms(x), t, weights)
        return lambda x: predict(terms(x))

    return learn


def _trees(classes: bool, seed: int) -> Learner:
    def learn(x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
        from sklearn import ensemble  # slow to import

        boosts = len(x) >= _ROWS_FOR_BOOSTING and t.shape[1] <= _MOST_BOOSTED
        options: dict[str, Any] = {"random_state": seed % 2**32}
        if not boosts:
            options["min_samples_leaf"] = 1 + len(x) // _FEWEST_ROWS
        if classes:
            early = (
                len(x) > 10_000 and t.sum(axis=0).min() > 10
            )  # its own rule, which a rare class would break
            if boosts:
                return _classifier(
                    ensemble.HistGradientBoostingClassifier(early_stopping=early, **options), x, t, weights
                )
            return _classifier(ensemble.ExtraTreesClassifier(**options), x, t, weights)
        if boosts:
            each = [
                _fitted(ensemble.HistGradientBoostingRegressor(**options), x, one, weights) for one in t.T
            ]
        else:
            forest = ensemble.ExtraTreesRegressor(max_features=min(x.shape[1], 50), **options)
            each = [_fitted(forest, x, t if t.shape[1] > 1 else t[:, 0], weights)]
        return lambda x: np.column_stack([one.predict(_bounded(x)) for one in each])

    return learn


def _classifier(estimator: Any, x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Learnt:
    present = np.eye(t.shape[1])[t.any(axis=0)]  # a round or a sample may lack a class
    if len(present) == 1:
        return lambda x: present.repeat(len(x), axis=0)
    _fitted(estimator, x, t.argmax(axis=1), weights)
    return lambda x: estimator.predict_proba(_bounded(x)) @ present


def _fitted(estimator: Any, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
    # NumPy's and SciPy's pools of threads take turns here, and starve each other.
    with one_blas_thread(), warnings.catch_warnings(action="ignore"):
        return estimator.fit(x, y, sample_weight=None if (weights == 1).all() else weights)


def _bounded(x: np.ndarray) -> np.ndarray:
    """scikit-learn refuses what float32 cannot hold, as a wild test row may be."""
    return np.nan_to_num(x).clip(-1e30, 1e30)
