import numpy as np
import pytest
import torch

from bptorch import MLP, reference
from bptorch.errors import InputError
from bptorch.nn.initialisation import starting_layer


@pytest.mark.parametrize("output", ["linear", "sigmoid", "tanh", "softmax"])
@pytest.mark.parametrize("gradients", [True, False])
def test_each_member_gives_the_reference_outputs(output, gradients):
    network = MLP([3, 5, 4, 2], "tanh", output, members=3, init="uniform", dtype=torch.float64)
    network.masks[0][1, 2] = 0
    x = np.random.default_rng(0).normal(size=(6, 3))
    with torch.set_grad_enabled(gradients):
        outputs = network(torch.from_numpy(x)).detach()
    for member in range(3):
        alone = reference.Network(network.member(member), "tanh", output)
        np.testing.assert_allclose(outputs[member], [alone.outputs(row)[-1] for row in x], atol=1e-14)
    assert [len(layer.bias) for layer in network.member(1)] == [4, 4, 2]


def test_starting_weights_depend_only_on_the_seed_and_the_position():
    state = torch.random.get_rng_state()
    few, many = (MLP([3, 4, 1], members=count, seed=7).flatten() for count in (2, 5))
    assert torch.equal(few, many[:2])
    assert not torch.equal(few[0], few[1])
    assert torch.equal(state, torch.random.get_rng_state())


def test_initialisations_follow_their_definitions():
    def drawn(method):
        return starting_layer(method, 4, 400, "tanh", np.random.default_rng(0))

    assert 0.99 < np.abs(drawn("uniform")[0]).max() < 1
    weight, bias = drawn("half_uniform")
    assert 0.49 < np.abs(weight).max() < 0.5 and -0.5 < bias.min() < bias.max() <= 0
    assert drawn("gaussian")[0].std() == pytest.approx(0.5, rel=0.05)
    assert np.abs(drawn("glorot")[0]).max() == pytest.approx((6 / 404) ** 0.5, rel=0.01)
    weight, bias = drawn("nguyen_widrow")
    np.testing.assert_allclose(np.linalg.norm(weight, axis=1), 0.7 * 400**0.25)
    np.testing.assert_allclose(np.abs(bias), np.abs(np.linspace(-1, 1, 400)) * 0.7 * 400**0.25)


@pytest.mark.parametrize("arguments", [([3],), ([3, 0, 1],), ([3, 2, 1], "relu")])
def test_bad_shapes_are_refused(arguments):
    with pytest.raises(InputError):
        MLP(*arguments)
