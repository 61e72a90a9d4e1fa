"""Finding a network's redundant hidden nodes, a whole layer at once, by pivoted Cholesky factorisation."""

from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpstrf

from bptorch.ensembles.nodes import without_nodes
from bptorch.model.graph import SLOPES
from bptorch.model.part import Layer

_PROBES = 512
_RIDGE = 1e-7


def probes(x: np.ndarray) -> np.ndarray:
    """The points at which pruning must preserve the outputs.

    A large table gives a sample of its rows. A small table constrains the network too little, so points
    between its rows are added.
    """
    rng = np.random.default_rng(0)
    if len(x) >= 4 * _PROBES:
        return x[rng.choice(len(x), 4 * _PROBES, replace=False)]
    first, second = x[rng.integers(len(x), size=(2, _PROBES))]
    return np.vstack([x, first + rng.uniform(0, 0.5, (_PROBES, 1)).astype(x.dtype) * (second - first)])


@lru_cache(1)
def _signs(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], dtype), shape)


def without_redundant(
    layers: list[Layer], activation: str, output: str, x: np.ndarray, allowed: float
) -> tuple[list[Layer], list[np.ndarray]]:
    """The pruned network, and each hidden layer's removed nodes.

    Its outputs at ``x`` change by a mean sum of squares of about ``allowed``. A pivoted Cholesky
    factorisation ranks a layer's nodes by what each adds to those before it.
    """
    signals = [x]
    for depth, layer in enumerate(layers, start=1):
        signals.append(layer.outputs(output if depth == len(layers) else activation, signals[-1]))
    # Hutchinson's estimator: with a random sign for each output and row, one backward pass estimates each
    # node's effect on all outputs.
    slopes = _signs(signals[-1].shape, x.dtype)
    (slopes,) = SLOPES[output](slopes, signals[-1], None)
    thinned = list(layers)
    removed: list[np.ndarray] = []
    for depth in reversed(range(len(layers) - 1)):
        slopes = slopes @ layers[depth + 1].weight
        out = signals[depth + 1].astype(float)
        effects = np.sqrt(np.einsum("rn,rn->n", slopes, slopes) / len(x)) + 1e-12
        out -= (means := np.full(len(x), 1 / len(x)) @ out)
        gram = out.T @ out / len(x)
        factor, order, rank, _ = dpstrf(gram * np.outer(effects, effects))
        losses = np.square(np.triu(factor)[:rank]).sum(axis=1)[::-1].cumsum()
        count = max(int((losses > allowed / (len(layers) - 1)).sum()), 1)
        kept, gone = np.sort(order[:count] - 1), np.sort(order[count:] - 1)
        thinned[depth + 1] = without_nodes(thinned[depth + 1], gram, means, kept, gone, _RIDGE)
        thinned[depth] = Layer(thinned[depth].weight[kept], thinned[depth].bias[kept])
        removed.insert(0, gone)
        (slopes,) = SLOPES[activation](slopes, signals[depth + 1], None)
    return thinned, removed
