"""Importance and response curves, against the model's own predictions."""

from dataclasses import replace

import numpy as np
import pytest

from bptorch.evaluation.evaluate import evaluate
from bptorch.evaluation.importance import importance, responses
from bptorch.evaluation.probe import Probe
from bptorch.fitting import fit as fitting
from bptorch.model.part import Layer
from bptorch.model.predictor import Trend


@pytest.fixture
def mixed(make_dataset):
    rng = np.random.default_rng(0)
    a = rng.uniform(1, 3, 200)
    idle = rng.normal(size=200)
    kind = rng.choice(["p", "q", "r"], 200)
    return make_dataset(
        {"idle": idle, "kind": kind, "a": a}, {"y": -6 * a + 2 * (kind == "q"), "z": idle}, 50
    )


def test_a_probe_agrees_with_the_model(mixed, flowers, make_fit, settings):
    trend = Trend(Layer(np.arange(10.0).reshape(2, 5), np.ones(2)))
    numbers = make_fit(mixed).model
    classes = make_fit(flowers).model
    for model, frame in (
        (replace(numbers, predictor=replace(numbers.predictor, trend=trend)), mixed.inputs),
        (classes.of_parts(classes.schema, [replace(classes.parts[0], output="softmax")]), flowers.inputs),
        (fitting.fit(mixed, settings(stop_max_epochs=20)).model, mixed.inputs),
    ):
        probe = Probe(model, frame)
        for position, name in enumerate(frame):
            expected = model.values(frame.assign(**{name: frame[name].to_numpy()[::-1]}))
            np.testing.assert_allclose(probe.values(position, probe.rows[None, ::-1, position])[0], expected)


def test_importance_ranks_each_targets_own_inputs(mixed, make_fit):
    fit = make_fit(mixed, nodes=40)
    train = mixed.inputs[:150]
    found = importance(evaluate(mixed, fit, 0))
    assert (list(found.order(0)), found.order(1)[0], found.split) == ([2, 1, 0], 0, "test")
    raised, lowered = (fit.model.values(train.assign(a=train["a"] * factor)) for factor in (1.1, 0.9))
    np.testing.assert_allclose(found.miv[2], (raised - lowered).mean(axis=0))
    assert np.isnan(found.miv[1]).all()


def test_the_mean_impact_has_the_sign_of_the_slope_where_the_input_is_negative(make_dataset, settings):
    x = np.random.default_rng(0).uniform(-2, -1, 60)
    data = make_dataset({"x": x}, {"y": 20 * x}, 10)
    found = importance(evaluate(data, fitting.fit(data, settings(model_hidden=[3], solver_name="lm")), 0))
    assert found.miv[0, 0] == pytest.approx(20 * 0.2 * 1.5, rel=0.1)


def test_importance_for_classes(flowers, make_fit):
    (relevant,), (irrelevant,) = importance(evaluate(flowers, make_fit(flowers), 0)).permutation
    assert relevant > 0.2 > 3 * abs(irrelevant)


def test_a_response_is_the_mean_prediction_with_the_input_set(mixed, make_fit):
    small = replace(mixed, split=mixed.split[::-1].copy())
    small.split[130:] = "test"
    fit = make_fit(small)
    train = small.inputs.iloc[small.rows("train")]
    for name, curve in zip(("kind", "a"), responses(evaluate(small, fit, 0), [1, 2]), strict=True):
        expected = [fit.model.values(train.assign(**{name: value})).mean(axis=0) for value in curve.settings]
        np.testing.assert_allclose(curve.values, expected)


def test_weak_inputs_follow_the_slopes_and_strong_ones_stay_exact(make_dataset, settings):
    x = np.random.default_rng(0).uniform(1, 2, (120, 250))
    data = make_dataset(
        {f"x{i}": column for i, column in enumerate(x.T)}, {"y": x[:, 7] - x[:, 220] ** 2}, 20
    )
    model = fitting.fit(data, settings(stop_max_epochs=60, model_members=2)).model
    probes = [Probe(model, data.inputs, exact) for exact in (None, 200)]
    usual = model.values(data.inputs)
    for cells, tolerance in ((x + 1e-4, 1e-3), (x[::-1], 0.1)):
        wanted, found = (
            np.array([probe.values(position, cells[None, :, position]) - usual for position in range(250)])
            for probe in probes
        )
        weak = (wanted != found).any(axis=(1, 2, 3))
        assert 0 < weak.sum() <= 50 and not weak[[7, 220]].any()
        assert np.linalg.norm(found - wanted) < tolerance * np.linalg.norm(wanted[weak])
    for position in np.flatnonzero(weak):  # far outside its range, no input is weak
        np.testing.assert_array_equal(*(probe.values(position, x[None, :, position] + 5) for probe in probes))
