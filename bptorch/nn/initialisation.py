"""Starting weights for one layer."""

import numpy as np

_SPREAD = 0.7  # of the biases of a ``normalised`` start


def starting_layer(
    method: str, inputs: int, nodes: int, function: str, rng: np.random.Generator, first: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (nodes, inputs) and biases (nodes,) for a layer whose nodes apply ``function``."""
    shape = (nodes, inputs)
    if method == "uniform":
        return rng.uniform(-1, 1, shape), rng.uniform(-1, 1, nodes)
    if method == "half_uniform":
        return rng.uniform(-0.5, 0.5, shape), -np.abs(rng.uniform(-0.5, 0.5, nodes))
    if method == "gaussian":
        return rng.normal(0, inputs**-0.5, shape), rng.normal(0, inputs**-0.5, nodes)
    if method == "normalised":  # an ensemble also divides the first layer's weights by its features' spread
        hidden, gain = function in ("tanh", "sigmoid"), 2 if function == "sigmoid" else 1
        spread = gain * (1 if first or not hidden else 1.25 * gain) / np.sqrt(inputs)
        return rng.normal(0, spread, shape), rng.normal(0, gain * hidden * _SPREAD, nodes)
    if method == "spread" and first:  # tanh is odd, so only nodes that sit off centre can fit even shapes
        return rng.normal(0, 1.2 * inputs**-0.5, shape), rng.uniform(-2, 2, nodes)
    if method == "nguyen_widrow" and function in ("tanh", "sigmoid"):
        length = 0.7 * nodes ** (1 / inputs)
        weight = rng.uniform(-1, 1, shape)
        weight *= length / np.linalg.norm(weight, axis=1, keepdims=True)
        spread = np.linspace(-length, length, nodes) if nodes > 1 else np.zeros(1)
        return weight, spread * np.sign(weight[:, 0])
    # Glorot, which also starts the layers that the last two methods leave.
    limit = np.sqrt(6 / (inputs + nodes))
    return rng.uniform(-limit, limit, shape), np.zeros(nodes)
