import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from bptorch.ensembles.nodes import Thinning
from bptorch.fitting.collinearity import redundancies
from bptorch.model.part import Layer
from bptorch.nn.sizing import search_sizes, square_root_rule


def network(sizes, rows=80):
    rng = np.random.default_rng(1)
    shapes = zip(sizes[1:], sizes, strict=False)
    layers = [Layer(rng.normal(size=shape), rng.normal(size=shape[0])) for shape in shapes]
    return layers, rng.normal(size=(rows, sizes[0])), rng.normal(0, 0.1, (rows, 1))


def outputs(layers, x):
    for weight, bias in layers[:-1]:
        x = np.tanh(x @ weight.T + bias)
    return x @ layers[-1].weight.T + layers[-1].bias


def test_partial_f_and_its_p_equal_statsmodels():
    layers, x, noise = network([3, 6, 1])
    t = outputs(layers, x) + 10 * noise
    thinning = Thinning(layers, "tanh", "linear", x, t)
    ols = sm.OLS(t, sm.add_constant(thinning.signals[1])).fit()
    np.testing.assert_allclose(thinning.last_layer_f(), ols.tvalues[1:] ** 2, rtol=1e-6)
    weakest = thinning.weakest()
    assert (weakest.node, weakest.p) == (ols.pvalues[1:].argmax(), pytest.approx(ols.pvalues[1:].max()))


def test_an_earlier_layer_is_tested_by_refitting_the_next():
    layers, x, noise = network([3, 5, 4, 1])
    t = outputs(layers, x) + noise
    thinning = Thinning(layers, "tanh", "linear", x, t)
    hidden = thinning.signals[1]
    net = (
        sm.OLS(hidden @ layers[1].weight.T + layers[1].bias, sm.add_constant(hidden[:, 1:]))
        .fit()
        .fittedvalues
    )
    rise = np.square(t - outputs(layers[2:], np.tanh(net))).sum() - np.square(noise).sum()
    assert thinning.earlier_layer_f(0, [0])[0] == pytest.approx(
        rise / (np.square(noise).sum() / 75), rel=1e-3
    )


@pytest.mark.parametrize("depth", [0, 1])
def test_a_copied_node_is_removed_first_and_the_outputs_stay(depth):
    layers, x, noise = network([3, 5, 4, 1])
    layers[depth].weight[3], layers[depth].bias[3] = -layers[depth].weight[1], -layers[depth].bias[1]
    thinning = Thinning(layers, "tanh", "linear", x, outputs(layers, x) + noise)
    weakest = thinning.weakest()
    assert weakest.depth == depth and weakest.node in (1, 3) and weakest.p > 0.9
    thinning.remove(depth, weakest.node)
    np.testing.assert_allclose(outputs(thinning.layers, x), outputs(layers, x), atol=2e-3)


def test_the_dead_zone_needs_both_small_weights_and_a_small_threshold():
    layers, x, noise = network([3, 3, 1])
    layers[1].weight[:] = [[0.07, 0.01, 0.5]]
    layers[0].bias[:] = [-0.07, 0.5, 0.0]
    thinning = Thinning(layers, "tanh", "linear", x, noise)
    assert (thinning.dead_node(0.1), thinning.dead_node(0.05)) == ((0, 0), None)


def test_a_layer_keeps_its_last_node():
    layers, x, noise = network([3, 1, 1])
    thinning = Thinning(layers, "tanh", "linear", x, noise)
    assert (thinning.weakest(), thinning.dead_node(99)) == (None, None)


def test_redundant_inputs_and_their_inflation_equal_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4))
    x = np.column_stack([x, 3 * x[:, 1] + 7, x[:, 0] - 2 * x[:, 2], x[:, 3] + rng.normal(0, 0.1, 200)])
    copy, combination, near = redundancies(x)
    assert (copy.column, copy.explained_by, copy.exact) == (4, [1], True)
    assert (combination.column, combination.explained_by, combination.exact) == (5, [2, 0], True)
    assert (near.column, near.explained_by, near.exact) == (6, [3], False)
    expected = variance_inflation_factor(sm.add_constant(x[:, [0, 1, 2, 3, 6]]), 5)
    assert near.inflation == pytest.approx(expected, rel=1e-6)


def test_with_more_inputs_than_rows_only_copies_are_redundant():
    x = np.random.default_rng(0).normal(size=(10, 30))
    assert [redundancy.column for redundancy in redundancies(np.column_stack([x, x[:, 4]]))] == [30]


def test_sizing_rules():
    assert square_root_rule(8, 1, 5) == 8
    assert search_sizes(8, 1) == [*range(4, 14), 17]
