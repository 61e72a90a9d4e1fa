"""Scores and baselines, against scikit-learn or by hand."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bptorch.evaluation.baselines import baseline_values
from bptorch.evaluation.evaluate import evaluate
from bptorch.evaluation.scores import class_scores, regression_scores

pytestmark = pytest.mark.filterwarnings("error")


def baseline(name, dataset, classes=None):
    everything = np.arange(len(dataset.split))
    return baseline_values(dataset, dataset.rows("train"), everything, classes, 0, True, name != "linear")[
        name
    ]


def test_class_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.choice(3, 200, p=[0.7, 0.2, 0.1])
    counts = rng.integers(1, 5, (200, 3)) + 2 * np.eye(3)[actual]  # with ties
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    scores = class_scores(actual, probabilities, "abc")
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(actual, probabilities.argmax(1))
    )
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(actual, probabilities))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(actual, probabilities, multi_class="ovr"))


def test_copies_of_a_row_do_not_shrink_the_standard_error():
    errors = np.random.default_rng(0).normal(size=(400, 1))
    single = regression_scores(errors, 0 * errors, ["y"], np.arange(400))["standard_error"]
    copies = regression_scores(errors.repeat(3, 0), np.zeros((1200, 1)), ["y"], np.arange(400).repeat(3))
    assert copies["standard_error"] == pytest.approx(single) == pytest.approx((2 * 400) ** -0.5, rel=0.15)


def test_the_quadratic_and_the_trees_find_what_they_can_express(make_dataset):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 700))
    bowl, step = (make_dataset({"a": a, "b": b}, {"y": y}, test=100) for y in (a * b + b**2, 1.0 * (a > 0)))
    np.testing.assert_allclose(baseline("quadratic", bowl), bowl.targets, atol=1e-9)
    assert np.median(np.abs(baseline("trees", step) - step.targets)) < 0.01


def test_baselines_are_fitted_with_the_rows_weights(curved):
    weights = np.random.default_rng(0).uniform(0, 5, len(curved.split))
    theirs = (
        LinearRegression().fit(curved.inputs[:80], curved.targets[:80], weights[:80]).predict(curved.inputs)
    )
    np.testing.assert_allclose(baseline("linear", replace(curved, weights=weights)), theirs)


def test_regression_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.uniform(1, 9, (30, 2)) * [1, 100]
    predicted = actual + rng.normal(size=(30, 2))
    scores = regression_scores(actual, predicted, ["a", "b"])
    for ours, columns in ((scores, [0, 1]), (scores["per_target"]["b"], [1])):
        pair = actual[:, columns], predicted[:, columns]
        assert ours["rmse"] == pytest.approx(metrics.mean_squared_error(*pair) ** 0.5)
        assert ours["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
        assert ours["mape"] == pytest.approx(metrics.mean_absolute_percentage_error(*pair))
        assert ours["r2"] == pytest.approx(metrics.r2_score(*pair))
        assert ours["sse"] == pytest.approx(np.square(pair[0] - pair[1]).sum())


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_extreme_units_change_only_the_unit(curved, make_fit, unit):
    scaled = replace(curved, inputs=curved.inputs * unit, targets=curved.targets * unit)
    plain, extreme = (evaluate(dataset, make_fit(dataset), 0) for dataset in (curved, scaled))
    trees = [evaluation.baselines.pop("trees")["r2"] for evaluation in (plain, extreme)]
    assert trees[0] == pytest.approx(trees[1], abs=0.05)  # rounding breaks their ties another way
    for name, scores in (extreme.scores | extreme.baselines).items():
        expected = (plain.scores | plain.baselines)[name]
        assert scores["rmse"] / unit == pytest.approx(expected["rmse"])
        assert (scores["r2"], scores["mape"]) == pytest.approx((expected["r2"], expected["mape"]))
        assert scores["sse"] is None


def test_undefined_scores_are_none():
    one_row = regression_scores(np.array([[2.0]]), np.array([[3.0]]), ["y"])
    assert one_row == {"rows": 1, "rmse": 1, "mae": 1, "mape": 0.5, "r2": None, "sse": 1}
    zeros = regression_scores(np.zeros((3, 1)), np.zeros((3, 1)), ["y"])
    assert zeros == {"rows": 3, "rmse": 0, "mae": 0, "mape": None, "r2": None, "sse": 0}
    assert regression_scores(np.array([[1.0], [2.0]]), np.array([[np.inf], [2.0]]), ["y"])["rmse"] is None


def test_class_scores_match_scikit_learn_and_count_an_unseen_class(flowers, make_fit):
    fit = make_fit(flowers)
    test = flowers.rows("test")
    results = evaluate(flowers, fit, 0)
    actual, predicted = flowers.targets["kind"].iloc[test], fit.model.predict(flowers.inputs.iloc[test])
    scores = results.scores["test"]
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted))
    expected = metrics.precision_recall_fscore_support(
        actual, predicted, labels=results.classes, average=None, zero_division=np.nan
    )
    for key, figures in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        np.testing.assert_allclose(
            np.array([of_class[key] for of_class in scores["per_class"].values()], float), figures
        )
    assert scores["per_class"]["new"] == {"rows": 1, "precision": None, "recall": 0, "f1": 0}
    commonest = flowers.targets["kind"].iloc[flowers.rows("train")].mode()[0]
    assert results.baselines["majority"]["accuracy"] == (actual == commonest).mean()


def test_linear_baseline_uses_every_input_even_if_the_model_does_not(curved, make_fit):
    results = evaluate(curved, make_fit(curved, inputs=["a"]), 0)
    x, y = curved.inputs.to_numpy(), curved.targets.to_numpy()
    line = LinearRegression().fit(x[:80], y[:80])
    assert results.baselines["linear"]["r2"] == pytest.approx(line.score(x[80:], y[80:]))
    assert results.baselines["mean"]["mae"] == pytest.approx(np.abs(y[80:] - y[:80].mean()).mean())


def test_linear_baseline_is_exact_with_copies_constants_and_categories(make_dataset):
    rng = np.random.default_rng(0)
    a = rng.normal(size=60)
    kind = rng.choice(["p", "q", "r"], 60)
    inputs = {"a": a, "copy": 2 * a + 1, "same": np.ones(60), "kind": kind, "empty": np.full(60, np.nan)}
    dataset = make_dataset(inputs, {"y": 3 * a + (kind == "q"), "flat": np.full(60, 7.0)})
    np.testing.assert_allclose(baseline("linear", dataset), dataset.targets, atol=1e-9)


@pytest.mark.parametrize("width", [49, 400])
def test_linear_baseline_does_not_follow_noise_in_a_wide_table(make_dataset, width):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=250)
    inputs = {f"x{i}": signal + rng.normal(size=250) for i in range(width)}
    dataset = make_dataset(inputs, {"y": signal + rng.normal(0, 0.5, 250)}, test=200)
    errors = baseline("linear", dataset) - dataset.targets
    assert np.sqrt(np.square(errors.to_numpy()[50:]).mean()) < 0.65


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_baseline_matches_scikit_learn(flowers, classes):
    dataset = flowers if classes == 3 else replace(flowers, targets=(flowers.targets == "高").astype(int))
    train = dataset.rows("train")
    theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))
    theirs.fit(dataset.inputs.iloc[train], dataset.targets.iloc[train, 0])
    ours = baseline("linear", dataset, list(theirs.classes_))
    np.testing.assert_allclose(ours, theirs.predict_proba(dataset.inputs), atol=1e-3)


def test_validation_pools_only_rows_that_have_a_value(curved, make_fit):
    validation = curved.targets.to_numpy()[:80] + 2
    validation[:30] = np.nan
    scores = evaluate(curved, make_fit(curved, validation=validation), 0).scores["validation"]
    assert (scores["rows"], scores["rmse"]) == pytest.approx((50, 2))


def test_interval_coverage_is_that_of_the_model(curved, make_fit):
    fit = make_fit(curved)
    low, high = fit.model.predict_interval(curved.inputs[80:])
    assert evaluate(curved, fit, 0).intervals == {
        "level": 0.9,
        "half_width": {"y": (half := pytest.approx((high[0] - low[0]) / 2))},
        "half_width_range": {"y": [half, half]},
        "test_coverage": {"y": curved.targets["y"][80:].between(low, high).mean()},
    }


def test_cross_validation_scores_both_models_on_the_same_rounds(curved, make_fit, make_round):
    fit = make_fit(curved)
    x = curved.inputs.to_numpy()
    y = curved.targets["y"].to_numpy()
    rounds = [(np.setdiff1d(np.arange(80), held), held) for held in np.split(np.arange(80), 4)]
    found = evaluate(
        curved, fit, 0, [make_round(curved, fit.model, *split) for split in rounds]
    ).cross_validation
    ours = [metrics.root_mean_squared_error(y[held], fit.model.predict(x[held])) for _, held in rounds]
    lines = [
        metrics.root_mean_squared_error(y[held], LinearRegression().fit(x[rows], y[rows]).predict(x[held]))
        for rows, held in rounds
    ]
    assert (found["mean"], found["std"]) == pytest.approx(
        (np.sqrt(np.mean(np.square(ours))), np.std(ours, ddof=1))
    )
    assert found["linear"]["scores"] == pytest.approx(lines)
