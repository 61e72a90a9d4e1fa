"""The default blend, ``solver=auto`` and distilling."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoCV

from bptorch import load
from bptorch.blend.candidates import TrainedPart
from bptorch.blend.features import Coding, FeatureMap
from bptorch.blend.stacking import stacked_validation, stacking_weights
from bptorch.data.dataset import Dataset
from bptorch.ensembles.redundancy import without_redundant
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.fitting.fit import fit
from bptorch.model.inputs import encode_rows
from bptorch.model.part import Layer
from bptorch.model.shaping import Shape
from bptorch.report.makeup import facts

pytestmark = pytest.mark.slow


def table(formula, rows, inputs, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (rows, inputs))
    return pd.DataFrame(x).add_prefix("x"), pd.DataFrame({"y": formula(x, rng.normal(size=rows))})


def fitted_and_error(formula, rows, inputs, settings):
    record = fit(Dataset.of(*table(formula, rows, inputs), "regression"), settings)
    x, y = table(formula, 2_000, inputs, seed=1)
    return record, np.sqrt(np.mean(np.square(record.model.predict(x) - y.y)))


def ripples(x, noise):
    return np.sin(40 * x[:, 0]) + x[:, 1] + 0.1 * noise


def friedman(x, noise):
    return (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + 5 * x[:, 4]
        + noise
    )


def test_ramps_follow_fine_detail(settings):
    record, error = fitted_and_error(ripples, 600, 3, settings())
    assert error < 0.7 * fitted_and_error(ripples, 600, 3, settings(model_ramps=0))[1]
    assert "on 3 inputs" in facts(record)["Ramps"]


def test_irrelevant_inputs_get_a_low_sensitivity(settings):
    record, error = fitted_and_error(friedman, 300, 15, settings())
    assert error < 1.5
    assert record.sensitivity[:5].min() > 2 * record.sensitivity[5:].max()


def test_two_inputs_of_400_are_found_from_50_rows(settings):
    def formula(x, noise):
        return 2 * x[:, 0] - x[:, 7] + 0.05 * noise

    error = fitted_and_error(formula, 50, 400, settings(stop_max_epochs=60))[1]
    (x, y), (new_x, new_y) = table(formula, 50, 400), table(formula, 2_000, 400, seed=1)
    assert error < 1.3 * np.sqrt(np.mean(np.square(LassoCV().fit(x, y.y).predict(new_x) - new_y.y)))


@pytest.mark.parametrize("combine", ["average", "distil"])
def test_a_power_law_stays_positive_and_is_right_in_every_decade(settings, combine):
    def rows(count, seed):
        x, noise = table(lambda x, noise: noise, count, 3, seed)
        x = 10 ** (2 * x - 1)
        return x, (x.x0**2 * x.x1 / np.sqrt(x.x2) * np.exp(0.1 * noise.y)).to_frame("y")

    record = fit(
        Dataset.of(*rows(200, 0), "regression"), settings(model_combine=combine, stop_max_epochs=100)
    )
    x, y = rows(2_000, 1)
    model = load(record.model.to_bytes())
    low, high = model.predict_interval(x)
    assert np.median(np.abs(model.predict(x) / y.y - 1)) < 0.09
    assert low.min() > 0 and (model.predict_interval(-x)[0] > 0).all()
    for part in np.array_split(np.argsort(y.y.to_numpy()), 4):
        assert 0.8 < ((low <= y.y) & (y.y <= high)).to_numpy()[part].mean() < 0.98
    assert "y, x0, x1" in facts(record)["Log"] and model.uncertainty.relative == [0]


def test_a_designed_experiment_gets_its_quadratic(settings):
    def formula(x, noise):
        return 8 * (x[:, 0] - 0.5) * (x[:, 1] - 0.5) - 6 * (x[:, 2] - 0.4) ** 2 + x[:, 3] + 0.02 * noise

    record, error = fitted_and_error(formula, 30, 4, settings())
    assert error < 0.06
    assert record.model.members and all(record.model.hidden)  # polynomials are not listed as networks
    assert all(
        part.networks
        for part in fitted_and_error(formula, 30, 4, settings(model_linear=False))[0].model.parts
    )


def test_a_polynomial_does_not_follow_a_far_input(settings):
    model = fitted_and_error(
        lambda x, noise: x[:, 0] ** 2 + x[:, 1] + 0.01 * noise, 40, 2, settings(stop_max_epochs=9)
    )[0].model
    assert not model.parts[-1].networks
    assert np.abs(model.predict([[300, 300], [1e200, -1e200]])).max() < 6


def test_a_rare_value_that_the_features_sample_misses(settings):
    x, y = table(lambda x, noise: x[:, 0] + noise, 60_000, 2)
    x["x1"] = np.r_[-1, 1, np.zeros(len(x) - 2)]
    rows = TrainingData.of(Dataset.of(x, y, "regression"), settings(model_guard=False))
    assert np.isfinite(FeatureMap.fit(rows, Coding(Shape(4, log=True)), settings()).recoded(rows).x).all()


def test_a_target_that_piles_up_at_a_limit_stays_within_it(settings):
    def formula(x, noise):
        return (150 * x[:, 0] - 25 + noise).clip(0, 100)

    model = fitted_and_error(formula, 200, 2, settings(stop_max_epochs=50))[0].model
    values = model.predict(np.linspace([-1, 0.5], [2, 0.5], 99))
    assert values.min() >= 0 and values.max() <= 100 + 1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"model_hidden": [5]},
        {"model_hidden": "sqrt"},
        {"model_members": 1},
        {"model_blend": False},
        {"model_combine": "best"},
        {"stop_mse": 1e-3},
        {"model_hidden": [5], "solver_name": "auto"},
    ],
)
def test_these_choices_give_plain_networks(wavy, settings, options):
    model = fit(Dataset.of(*wavy(), "regression"), settings(stop_max_epochs=35, **options)).model
    assert {len(hidden) for hidden in model.hidden} == {1}
    assert all(part.networks and part.feature_names == ["a", "b", "c"] for part in model.parts)
    assert len(model.parts) == 1 or "solver_name" in options


def test_each_ingredient_is_a_setting_of_a_sized_network(settings):
    x, y = table(lambda x, noise: np.exp(5 * x[:, 0] + 0.1 * noise), 100, 2)
    options = {
        "model_hidden": [4],
        "model_ramps": 3,
        "model_log": True,
        "solver_lasso": 0.3,
        "prune_name": "none",
    }
    record = fit(Dataset.of(x, y, "regression"), settings(**options))
    assert len(record.model.feature_names) == 8 and record.model.uncertainty.relative == [0]
    assert facts(record)["Sparsity"] == "with the group lasso, the networks hardly use x1"
    with pytest.raises(InputError, match="units"):
        fit(Dataset.of(x, y, "regression"), settings(**options, stop_sse=1.0))


def test_the_users_settings_hold_in_every_part(wavy, settings):
    chosen = settings(
        model_depth=1, model_members=3, solver_rate=0.004, solver_adapt="off", stop_max_epochs=4
    )
    record = fit(Dataset.of(*wavy(), "regression"), chosen)
    assert {len(part.members) for part in record.model.parts if part.networks} == {3}
    assert {len(hidden) for hidden in record.model.hidden} == {1} and record.last.epochs == 4
    assert np.nanmax(np.abs(record.history.curves["rate"] - 0.004)) < 1e-9


@pytest.mark.parametrize("classes", [False, True])
def test_a_blend_is_the_weighted_sum_of_its_parts_and_is_saved_whole(wavy, settings, classes):
    x, y = wavy()
    x = x.assign(shop=np.resize(["north", "south", "east"], len(x)), a=x.a.mask(x.index % 9 == 0))
    y = (y > 0) if classes else y.assign(cost=np.exp(3 * x.b).mask(x.index % 7 == 0))
    record = fit(
        Dataset.of(x, y, "classification" if classes else "regression"), settings(stop_max_epochs=30)
    )
    model = record.model
    assert sum(part.share for part in model.parts) == pytest.approx(1) and len(model.parts) > 1
    each = [part.share * part.values(encode_rows(part.features, model.read(x))) for part in model.parts]
    np.testing.assert_allclose(model.values(x), sum(each), atol=1e-9)
    assert [member.hidden for member in record.members] == model.hidden
    assert (load(model.to_bytes()).values(x) == model.values(x)).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e300, 0), (1e-300, 0), (2**-10, 1e6)])
def test_units_do_not_matter_to_a_blend(wavy, settings, factor, offset):
    x, y = wavy()
    plain, moved = (
        fit(
            Dataset.of(x * a + b, y * a + b, "regression"), settings(stop_max_epochs=10, prune_name="none")
        ).model.predict(x * a + b)
        for a, b in ((1, 0), (factor, offset))
    )
    np.testing.assert_allclose((moved - offset) / factor, plain, atol=5e-3)


def test_gains_and_whitening_fold_into_the_first_layer(wavy, settings):
    rows = TrainingData.of(Dataset.of(*wavy(), "regression"), settings())
    features = FeatureMap.fit(rows, Coding(Shape(4, reach=4), whiten=True, gain=2), settings())
    recoded = features.recoded(rows, np.array([1, 2, 0.5]))
    layer = Layer(*(np.random.default_rng(0).normal(size=shape) for shape in ((1, 15), 1)))
    expected = layer.outputs("linear", recoded.x) * rows.truth.std() + rows.truth.mean()
    np.testing.assert_allclose(recoded.model([[layer]]).values(rows.numbers), expected, atol=1e-5)


def test_stacking_weights_follow_the_errors():
    errors = np.random.default_rng(0).normal(size=(3, 40_000, 1))
    rows = SimpleNamespace(truth=0 * errors[0], weights=np.ones(40_000), spreads=1, groups=np.arange(40_000))
    first, second, copy = (
        TrainedPart(None, values, True) for values in (errors[0], 2 * errors[1], 2 * errors[0])
    )
    assert stacking_weights([first, second, copy], rows, []) == pytest.approx([0.8, 0.2, 0], abs=0.01)
    exact = TrainedPart(None, 0 * errors[2])
    assert 0 < stacking_weights([first, exact], rows, [])[0] < 1e-9


def test_stacking_many_parts_does_not_make_the_validation_error_optimistic(wavy, settings):
    rows = TrainingData.of(Dataset.of(*wavy(16), "regression"), settings())
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(20):
        fitted = [TrainedPart(None, rows.truth + rng.normal(size=(16, 1)), True) for _ in range(9)]
        blended = sum(
            weight * part.validation
            for weight, part in zip(stacking_weights(fitted, rows, []), fitted, strict=True)
        )
        errors.append(
            [
                np.square(values - rows.truth).mean()
                for values in (blended, stacked_validation(fitted, rows, []))
            ]
        )
    optimistic, out_of_fold = np.mean(errors, axis=0)
    assert optimistic < 1 / 9 < out_of_fold  # no blend of these can really do better than their mean


def test_redundant_nodes_are_removed_and_the_outputs_stay():
    rng = np.random.default_rng(0)
    first = Layer(np.tile(rng.normal(size=(3, 4)), (4, 1)), np.tile(rng.normal(size=3), 4))
    layers = [first, *(Layer(rng.normal(0, 0.3, (n, m)), rng.normal(size=n)) for m, n in ((12, 20), (20, 2)))]
    x = rng.normal(size=(2_000, 4))

    def outputs(layers):
        return layers[2].outputs("linear", layers[1].outputs("tanh", layers[0].outputs("tanh", x)))

    for allowed in (1e-5, 1e-3):
        thinned, removed = without_redundant(layers, "tanh", "linear", x, allowed)
        assert len(removed[0]) == 9 and len(removed[1]) > 0
        assert np.square(outputs(thinned) - outputs(layers)).sum(axis=1).mean() < 2 * allowed


@pytest.mark.parametrize("solver", ["lm", "direct"])
def test_a_scale_for_each_input_helps_among_irrelevant_ones(settings, solver):
    chosen = settings(
        solver_name=solver, model_hidden=[8 if solver == "lm" else 150], model_members=2, prune_name="none"
    )
    errors = [
        fitted_and_error(
            friedman, 200, 15, replace(chosen, solver=replace(chosen.solver, relevance=relevance))
        )[1]
        for relevance in (False, True)
    ]
    assert errors[1] < 0.85 * errors[0]


@pytest.fixture(scope="module")
def distilled(wavy, settings):
    return fit(
        Dataset.of(*wavy(200), "regression"), settings(model_combine="distil", model_distil_weights=90)
    )


def test_a_distilled_network_is_small_plain_and_nearly_as_good(distilled, wavy):
    model = distilled.model
    x, y = wavy(3_000, seed=1)
    assert len(model.parts) == len(model.members) == 1 and model.feature_names == ["a", "b", "c"]
    assert model.weight_count <= 90 and distilled.removals
    student_error, teacher_error = (
        np.sqrt(np.mean(np.square(predictor.predict(x) - y.y))) for predictor in (model, distilled.teacher)
    )
    assert student_error < 1.1 * teacher_error
    low, high = model.predict_interval(x)
    assert 0.85 < ((low <= y.y) & (y.y <= high)).mean() < 0.98


@pytest.mark.parametrize(
    ("rule", "expected"), [("stepwise", {"F test", "validation"}), ("dead_zone", {"dead zone"})]
)
def test_distilling_prunes_by_the_given_rule(wavy, settings, rule, expected):
    x, _ = wavy()
    options = {"prune_name": rule, "prune_width": 1.0, "prune_tolerance": 1.0, "stop_max_epochs": 20}
    chosen = settings(model_combine="distil", model_hidden=[8], **options)
    record = fit(Dataset.of(x, x[["a"]] ** 2, "regression"), chosen)
    assert record.removals and {removal.rule for removal in record.removals} <= expected


def test_the_formula_lays_its_weights_out_as_tables(distilled):
    tables = export(distilled.model, "formula").decode().split("WEIGHTS")[1].split("\n\n")[1:]
    for text, (weight, bias) in zip(tables, distilled.model.members[0], strict=True):
        cells = [line.strip("| ").split("|")[1:] for line in text.splitlines()[2:]]
        np.testing.assert_allclose(np.array(cells, float), np.column_stack([bias, weight]), rtol=1e-5)


def test_a_given_size_is_the_distilled_networks(wavy, settings):
    x, y = wavy()
    chosen = settings(model_combine="distil", model_hidden=[6], prune_name="none", stop_max_epochs=200)
    record = fit(Dataset.of(x, y > 0, "classification"), chosen)
    assert record.model.hidden == [[6]] and len(record.teacher.members) > 1
    assert (record.model.predict(x) == record.teacher.predict(x)).mean() > 0.95


@pytest.mark.parametrize(
    "options", [{"stop_time_budget": 1e-9}, {"model_hidden": [60, 60], "prune_name": "none"}]
)
def test_distilling_always_gives_one_network(wavy, settings, options):
    chosen = settings(model_combine="distil", stop_max_epochs=2, **options)
    assert len(fit(Dataset.of(*wavy(), "regression"), chosen).model.members) == 1


def test_without_folds_a_distilled_network_has_no_intervals(wavy, settings):
    chosen = settings(model_combine="distil", stop_max_epochs=2, stop_patience=None, prune_name="none")
    assert fit(Dataset.of(*wavy(), "regression"), chosen).model.uncertainty.residuals is None
