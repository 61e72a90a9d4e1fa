"""Networks laid out as MATLAB saves them, and MATLAB's own arithmetic for them."""

import numpy as np
import pytest
from scipy.io import savemat

TRANSFERS = {
    "tansig": lambda n: 2 / (1 + np.exp(-2 * n)) - 1,
    "logsig": lambda n: 1 / (1 + np.exp(-n)),
    "purelin": lambda n: n,
    "poslin": lambda n: n.clip(0),
    "satlins": lambda n: n.clip(-1, 1),
    "softmax": lambda n: np.exp(n) / np.exp(n).sum(axis=0),
}
X = np.array([[10], [7], [-3], [500]]) + np.array([[2], [0], [1], [90]]) * np.random.default_rng(0).normal(
    size=(4, 60)
)


def cells(*rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for i, row in enumerate(rows):
        for j, item in enumerate(row):
            array[i, j] = np.zeros((0, 0)) if item is None else item
    return array


def network(*transfers, scaled=True):
    """A network's fields, and its outputs for X.

    With ``scaled``, the network removes a constant input and adds a constant output.
    """
    rng = np.random.default_rng(1)
    count = len(transfers)
    source = {"range": np.c_[X.min(1), X.max(1)]}
    sink = {"size": 2}
    signal = X / 1
    if scaled:
        low, high = X[[0, 2, 3]].min(1, keepdims=True), X[[0, 2, 3]].max(1, keepdims=True)
        signal = 2 * (X[[0, 2, 3]] - low) / (high - low) - 1
        source["processFcns"] = cells(["removeconstantrows", "mapminmax"])
        removed = {"keep": np.uint8([[1, 3, 4]]), "remove": 2, "value": 7, "xrows": 4}
        source["processSettings"] = cells(
            [removed, {"xmin": low, "xmax": high, "ymin": np.int16(-1), "ymax": np.uint8(1)}]
        )
    weights, biases = [], []
    for depth, name in enumerate(transfers, 1):
        weights.append(
            rng.normal(size=(5 if depth < count else 2, len(signal))) / (1 if scaled or depth > 1 else 400)
        )
        biases.append(rng.normal(size=(len(weights[-1]), 1)))
        signal = TRANSFERS.get(name, np.tanh)(weights[-1] @ signal + biases[-1])
    if scaled:
        ends = {"xmin": np.uint8([[100], [0]]), "xmax": np.uint8([[250], [9]]), "ymin": -1, "ymax": 1}
        sink["processFcns"] = cells(["removeconstantrows", "mapminmax"])
        sink["processSettings"] = cells(
            [{"keep": np.uint8([[1, 3]]), "remove": 2, "value": 4.5, "xrows": 3}, ends]
        )
        signal = np.insert((signal + 1) * [[75], [4.5]] + [[100], [0]], 1, 4.5, axis=0)
    link = {"delays": 0, "weightFcn": "dotprod"}
    below = np.eye(count, k=-1)
    return {
        "inputs": cells([source]),
        "layers": cells(*([{"transferFcn": name, "netInputFcn": "netsum"}] for name in transfers)),
        "outputs": cells([None] * (count - 1) + [sink]),
        "inputConnect": np.eye(count)[:, :1],
        "layerConnect": below,
        "outputConnect": np.eye(count)[-1:],
        "inputWeights": cells([link], *[[None]] * (count - 1)),
        "layerWeights": cells(*([link if joined else None for joined in row] for row in below)),
        "IW": cells([weights[0]], *[[None]] * (count - 1)),
        "LW": cells(*([weights[i] if joined else None for joined in row] for i, row in enumerate(below))),
        "b": cells(*([bias] for bias in biases)),
    }, signal


@pytest.fixture
def make_network():
    network.x = X
    network.cells = cells
    return network


@pytest.fixture
def saved(tmp_path):
    def save(name="file.mat", /, **variables):
        savemat(tmp_path / name, variables, do_compression=True)
        return tmp_path / name

    return save
