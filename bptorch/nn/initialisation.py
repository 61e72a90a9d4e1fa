"""Starting weights for one layer."""

import numpy as np

_BIAS_STD = 0.7  # the standard deviation of the hidden biases under ``normalised``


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
    if method == "normalised":
        # An ensemble also divides the first layer's weights by the standard deviation of its features.
        hidden = function in ("tanh", "sigmoid")
        gain = 2 if function == "sigmoid" else 1
        weight_std = gain * (1 if first or not hidden else 1.25 * gain) / np.sqrt(inputs)
        bias_std = gain * _BIAS_STD if hidden else 0.0
        return rng.normal(0, weight_std, shape), rng.normal(0, bias_std, nodes)
    if method == "spread" and first:  # tanh is odd, so only nodes that sit off centre can fit even shapes
        return rng.normal(0, 1.2 * inputs**-0.5, shape), rng.uniform(-2, 2, nodes)
    if method == "nguyen_widrow" and function in ("tanh", "sigmoid"):
        length = 0.7 * nodes ** (1 / inputs)
        weight = rng.uniform(-1, 1, shape)
        weight *= length / np.linalg.norm(weight, axis=1, keepdims=True)
        offsets = np.linspace(-length, length, nodes) if nodes > 1 else np.zeros(1)
        return weight, offsets * np.sign(weight[:, 0])
    # Glorot uniform. It also serves the layers that "spread" and "nguyen_widrow" do not cover.
    limit = np.sqrt(6 / (inputs + nodes))
    return rng.uniform(-limit, limit, shape), np.zeros(nodes)
