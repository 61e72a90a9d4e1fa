"""The linear model that a network has to beat, as a ``Model`` with no hidden layer."""

import numpy as np
from threadpoolctl import threadpool_limits

from bptorch.data.dataset import Dataset
from bptorch.model.coding import Targets, encode_inputs, fit_inputs
from bptorch.model.fitted import Layer, Model, activate
from bptorch.report.sampling import sample
from bptorch.structure.ridge import ridge_layer

# A larger table's baseline learns from a sample of about this many cells.
_MOST_CELLS = {"regression": 5_000_000, "classification": 4_000_000}
_FEWEST_ROWS = 2000
_ROWS_A_WEIGHT = 4  # with fewer, plain least squares follows the noise
_COLLINEAR = 1e-12  # a direction with this share of the largest variance is rounding error


def linear_model(dataset: Dataset, rows: np.ndarray, seed: int) -> Model:
    """Least squares or logistic regression on these rows, from every input that has a value in them."""
    wanted = dataset.targets.iloc[rows]
    columns = (column.iloc[rows].to_frame() for _, column in dataset.inputs.items())  # one copy at a time
    inputs = [item for one in columns for item in fit_inputs(one.dropna(axis=1, how="all"))]
    if dataset.task == "regression":
        output, solve, targets = "linear", _least_squares, Targets.of_numbers(wanted, "linear")
    else:
        output, solve, targets = "softmax", _logistic, Targets.of_classes(wanted.iloc[:, 0], "softmax")
    width = sum(item.width for item in inputs) + len(targets.scale)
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
    """Minimises the summed cross-entropy of one-hot targets plus ½ Σ w², which is scikit-learn's default."""
    from scipy.optimize import minimize  # slow to import, and a regression never needs it

    rows, classes = targets.shape
    penalty = 2.0 if classes == 2 else 1.0  # two outputs each carry half of the usual single weight

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        bias, weight = flat[:classes], flat[classes:].reshape(classes, -1)
        chances = activate("softmax", features @ weight.T + bias)
        entropy = -np.log((chances * targets).sum(axis=1).clip(min=1e-300)).sum()
        errors = chances - targets
        gradient = np.append(errors.sum(axis=0), errors.T @ features + penalty * weight)
        return (entropy + penalty / 2 * np.square(weight).sum()) / rows, gradient / rows

    start = np.zeros(classes * (features.shape[1] + 1))
    with threadpool_limits(1):  # NumPy's and SciPy's pools of threads take turns here, and starve each other
        flat = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return Layer(flat[classes:].reshape(classes, -1), flat[:classes])
