"""Random hidden nodes with a scale for each input, chosen by the marginal likelihood of a linear output layer."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from bptorch.model.part import Layer

_NODES, _MOST_ROWS, _STEPS = 192, 1_500, 20  # of the search for the scales
_STEEPNESS = 0.7  # the spread of the logarithm of the nodes' steepness
_PRIOR = 1.0  # that of the scales, about their mean


def scaled_nodes(
    x: np.ndarray, t: np.ndarray, weights: np.ndarray, nodes: int, rng: np.random.Generator
) -> Layer:
    """Tanh nodes in random directions, each with its slope on one of the rows."""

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
    """The negative log marginal likelihood, and its gradient. ``logs`` are of the scales and the ridge."""
    weight, ridge, roots = directions * np.exp(logs[:-1]), np.exp(logs[-1]), np.sqrt(weights)[:, None]
    outputs = np.tanh((x @ weight.T - (weight * centres).sum(axis=1)).astype(np.float32))
    a, t, (rows, targets) = outputs * roots, t * roots, t.shape
    factor = cho_factor(a.T @ a + ridge * np.eye(len(weight)), check_finite=False)
    inverse = cho_solve(factor, np.eye(len(weight)), check_finite=False)
    solution = inverse @ (a.T @ t)
    misses = t - a @ solution
    squares = np.square(misses).sum() + ridge * np.square(solution).sum() + 1e-12
    apart = (logs[:-1] - logs[:-1].mean()) / _PRIOR
    complexity = 2 * np.log(np.diag(factor[0])).sum() - len(weight) * logs[-1]
    cost = rows * np.log(squares) + complexity + apart @ apart / targets

    by_net = 2 * (a @ inverse - rows / squares * misses @ solution.T) * roots * (1 - np.square(outputs))
    by_scale = (weight * (by_net.T @ x - by_net.sum(axis=0)[:, None] * centres)).sum(axis=0)
    by_ridge = ridge * (rows / squares * np.square(solution).sum() + np.trace(inverse)) - len(weight)
    return cost, np.append(by_scale + 2 * apart / _PRIOR / targets, by_ridge)
