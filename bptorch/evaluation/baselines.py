"""The linear model that a network has to beat, as a ``Model`` with no hidden layer."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from bptorch.data.dataset import Dataset
from bptorch.evaluation.sampling import sample
from bptorch.model.fitted import Layer, Model
from bptorch.model.inputs import encode_inputs, fit_input
from bptorch.model.ridge import ridge_layer
from bptorch.model.targets import Targets

# A larger table's baseline learns from a sample of about this many cells.
_MOST_CELLS = {"regression": 5_000_000, "classification": 4_000_000}
_FEWEST_ROWS = 2000
_ROWS_A_WEIGHT = 4  # with fewer, plain least squares follows the noise
_COLLINEAR = 1e-12  # a direction with this share of the largest variance is rounding error


def linear_model(dataset: Dataset, rows: np.ndarray, seed: int) -> Model:
    """Least squares or logistic regression on these rows, from every input."""
    wanted = dataset.targets.iloc[rows]
    inputs = [fit_input(cells.iloc[rows]) for _, cells in dataset.inputs.items()]
    if dataset.task == "regression":
        output, solve, targets = "linear", _least_squares, Targets.of_numbers(wanted, "linear")
    else:
        output, solve, targets = "softmax", _logistic, Targets.of_classes(wanted.iloc[:, 0], "softmax")
    width = sum(len(item.features) for item in inputs) + len(targets.scale)
    used = sample(np.arange(len(rows)), max(_MOST_CELLS[dataset.task] // width, _FEWEST_ROWS), seed)
    layer = solve(
        encode_inputs(inputs, dataset.inputs.iloc[rows[used]]),
        targets.encode(targets.values(wanted.iloc[used])),
    )
    return Model(inputs, targets, [[layer]], "linear", output)


def _least_squares(features: np.ndarray, targets: np.ndarray) -> Layer:
    """The solution of least norm or, with few rows a weight, a ridge chosen by leave-one-out error."""
    centre, level = features.mean(axis=0), targets.mean(axis=0)
    features -= centre
    targets = targets - level
    variances, directions = _principal_axes(features)
    if 0 < len(variances) > len(features) / _ROWS_A_WEIGHT - 1:
        weight = directions @ ridge_layer(features @ directions, targets).weight.T
    else:
        weight = directions @ (directions.T @ (features.T @ targets) / variances[:, None])
    return Layer(weight.T, level - centre @ weight)


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares along the directions, (width, rank), in which centred features really vary."""
    wide = features.shape[1] > len(features)
    variances, vectors = np.linalg.eigh(features @ features.T if wide else features.T @ features)
    real = variances > _COLLINEAR * variances.max(initial=0)
    variances, vectors = variances[real], vectors[:, real]
    return variances, features.T @ vectors / np.sqrt(variances) if wide else vectors


def _logistic(features: np.ndarray, targets: np.ndarray) -> Layer:
    """scikit-learn's, with its default penalty."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and a regression never needs it
    from sklearn.linear_model import LogisticRegression

    labels, absent = targets.argmax(axis=1), ~targets.any(axis=0)  # a sample may lack a class
    layer = Layer(np.zeros((targets.shape[1], features.shape[1])), np.where(absent, -50.0, 0))
    if len(present := np.unique(labels)) > 1:
        # NumPy's and SciPy's pools of threads take turns here, and starve each other.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(max_iter=200, tol=1e-5).fit(features, labels)
        own = present[-len(fitted.coef_) :]  # of two classes, only the second has weights
        layer.weight[own], layer.bias[own] = fitted.coef_, fitted.intercept_
    return layer
