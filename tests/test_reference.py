import ast
from pathlib import Path

import numpy as np
import pytest

from bptorch import reference


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
@pytest.mark.parametrize("output", ["linear", "sigmoid", "tanh", "softmax"])
def test_gradients_equal_finite_differences(activation, output):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[0])) for shape in [(4, 3), (2, 4), (3, 2)]]
    network = reference.Network(layers, activation, output)
    x = rng.normal(size=3)
    t = np.array([0.0, 1, 0])
    for layer, descents in zip(layers, network.descent(x, t), strict=True):
        for values, descent in zip(layer, descents, strict=True):
            for index in np.ndindex(values.shape):
                errors = []
                middle = values[index]
                for shift in (-1e-6, 1e-6):
                    values[index] = middle + shift
                    errors.append(network.error(x, t))
                values[index] = middle
                assert descent[index] == pytest.approx((errors[0] - errors[1]) / 2e-6, abs=1e-8)


def test_one_update_worked_by_hand():
    # Hidden: net = 1·2 - 2 = 0, so O = 0.5. Output: 4·0.5 + 1 = 3, against a target of 1.
    # δ_output = -2, and δ_hidden = 0.25·(-2·4) = -2. With η = 0.1 each step is 0.1·δ·input.
    layers = [(np.array([[1.0]]), np.array([-2.0])), (np.array([[4.0]]), np.array([1.0]))]
    network = reference.Network(layers, "sigmoid", "linear")
    trainer = reference.Trainer(network, np.array([[2.0]]), np.array([[1.0]]), rate=0.1, momentum=0.5)
    assert trainer.error == 2
    trainer.update([0])
    assert [part.item() for layer in network.layers for part in layer] == pytest.approx([0.6, -2.2, 3.9, 0.8])

    trainer.rate = 0  # what is left is the momentum: half of each step again
    trainer.update([0])
    assert [part.item() for layer in network.layers for part in layer] == pytest.approx(
        [0.4, -2.3, 3.85, 0.7]
    )


def test_it_shares_no_code_with_the_package():
    nodes = ast.walk(ast.parse(Path(reference.__file__).read_text(encoding="utf-8")))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [line for line in imports if "bptorch" in line or "torch" in line]
