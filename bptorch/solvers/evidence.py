"""Random hidden nodes with a scale for each input (automatic relevance determination).

The scales maximise the marginal likelihood, or evidence, of a Bayesian linear output layer.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from bptorch.model.part import Layer

# The size of the search for the scales.
_NODES = 192
_MOST_ROWS = 1_500
_STEPS = 20
_STEEPNESS = 0.7  # the standard deviation of the logarithm of the nodes' steepness
_PRIOR = 1.0  # the prior standard deviation of the log scales about their mean


def scaled_nodes(
    x: np.ndarray, t: np.ndarray, weights: np.ndarray, nodes: int, rng: np.random.Generator
) -> Layer:
    """Tanh nodes in random directions, each centred on one of the rows."""

    def drawn(count: int) -> tuple[np.ndarray, np.ndarray]:
        steepness = rng.lognormal(0, _STEEPNESS, (count, 1)) / np.sqrt(x.shape[1])
        return steepness * rng.standard_normal((count, x.shape[1])), x[rng.integers(len(x), size=count)]

    rows = rng.permutation(len(x))[:_MOST_ROWS]
    start = np.zeros(x.shape[1] + 1)
    found = minimize(
        _cost,
        start,
        (x[rows], t[rows], weights[rows], *drawn(_NODES)),
        method="L-BFGS-B",
        jac=True,
        bounds=[(-7, 4)] * x.shape[1] + [(-14, 9)],
        options={"maxfun": _STEPS, "ftol": 1e-4},
    )
    directions, centres = drawn(nodes)
    weight = directions * np.exp(found.x[:-1])
    return Layer(weight, -(weight * centres).sum(axis=1))


def _cost(
    logs: np.ndarray,
    x: np.ndarray,
    t: np.ndarray,
    weights: np.ndarray,
    directions: np.ndarray,
    centres: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The negative log marginal likelihood, and its gradient.

    ``logs`` has the logarithms of the input scales, and last that of the ridge penalty.
    """
    weight = directions * np.exp(logs[:-1])
    ridge = np.exp(logs[-1])
    roots = np.sqrt(weights)[:, None]
    outputs = np.tanh((x @ weight.T - (weight * centres).sum(axis=1)).astype(np.float32))
    rows, targets = t.shape
    a, t = outputs * roots, t * roots
    factor = cho_factor(a.T @ a + ridge * np.eye(len(weight)), check_finite=False)
    inverse = cho_solve(factor, np.eye(len(weight)), check_finite=False)
    solution = inverse @ (a.T @ t)
    residuals = t - a @ solution
    squares = np.square(residuals).sum() + ridge * np.square(solution).sum() + 1e-12
    deviations = (logs[:-1] - logs[:-1].mean()) / _PRIOR
    complexity = 2 * np.log(np.diag(factor[0])).sum() - len(weight) * logs[-1]
    cost = rows * np.log(squares) + complexity + deviations @ deviations / targets

    by_net = 2 * (a @ inverse - rows / squares * residuals @ solution.T) * roots * (1 - np.square(outputs))
    by_scale = (weight * (by_net.T @ x - by_net.sum(axis=0)[:, None] * centres)).sum(axis=0)
    by_ridge = ridge * (rows / squares * np.square(solution).sum() + np.trace(inverse)) - len(weight)
    return cost, np.append(by_scale + 2 * deviations / _PRIOR / targets, by_ridge)
