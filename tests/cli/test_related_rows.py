"""Scores, intervals and warnings for tables of curves, through the commands and the estimators."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bptorch import BPClassifier, BPRegressor, load, train

pytestmark = pytest.mark.slow
QUICK = {"stop.max_epochs": 150, "report.rivals": False, "report.page": False}


def curves(specimens, seed=0):
    """Each specimen has a level that its properties do not explain."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 3, (specimens, 3)).round(2), columns=list("abc"))
    frame["level"] = 10 + 2 * frame.a + 2 * rng.normal(size=specimens)
    frame = frame.merge(pd.Series(range(1, 9), name="time"), how="cross")
    return frame.assign(y=frame.pop("level") + np.log(frame.time) + rng.normal(0, 0.1, len(frame)))[
        [*"abc", "time", "y"]
    ]


def on_fresh(model):
    fresh = curves(300, seed=1)
    low, high = model.predict_interval(fresh.iloc[:, :-1])
    return np.sqrt(np.square(model.predict(fresh.iloc[:, :-1]) - fresh.y).mean()), fresh.y.between(
        low, high
    ).mean()


def test_the_score_and_the_interval_hold_for_new_specimens():
    run = train(curves(30), overrides=QUICK | {"report.page": True})
    error, coverage = on_fresh(run.model)
    metrics = run.metrics
    assert metrics["test"]["rmse"] == pytest.approx(error, rel=0.3) and coverage > 0.8
    assert metrics["test_within_groups"]["rmse"] < error / 2
    assert metrics["groups"] == {"kind": "specimen", "count": 30, "columns": list("abc")}
    for text in (str(run), run._repr_html_()):
        assert "240 cross-validated rows of new specimens" in text and "data.group=none" in text


def test_with_few_specimens_the_scores_change_places_but_not_keys():
    run = train(curves(6), overrides=QUICK | {"model.hidden": [8]})
    metrics = run.metrics
    assert metrics["headline"] == "test_within_groups" and metrics["test"]["rows"] == 48
    assert (
        metrics["test_within_groups"]["rmse"] == metrics["cross_validation"]["mean"] < metrics["test"]["rmse"]
    )
    assert "rows of known specimens" in str(run).splitlines()[0] and "data.group=related" in str(run)


@pytest.mark.parametrize(
    "options", [{}, {"hidden": [12]}, {"overrides": {"model.combine": "distil"}}], ids=str
)
def test_an_estimator_s_interval_is_for_new_specimens_and_its_predictions_do_not_change(options):
    frame = curves(20)
    x = frame.iloc[:, :-1]
    found = BPRegressor(max_epochs=300, **options).fit(x, frame.y)
    overrides = options.get("overrides", {}) | {"data.group": "none"}
    blind = BPRegressor(max_epochs=300, **options | {"overrides": overrides}).fit(x, frame.y)
    np.testing.assert_array_equal(found.predict(x), blind.predict(x))
    assert on_fresh(found)[1] > 0.8 > on_fresh(blind)[1]


def test_an_estimator_s_interval_is_for_a_new_stretch_of_a_drifting_table():
    walks = np.random.default_rng(0).normal(size=(400, 4)).cumsum(axis=0)
    widths = [
        np.median(np.diff(model.fit(walks[:, :3], walks[:, 3]).predict_interval(walks[:, :3]), axis=0))
        for model in (BPRegressor(), BPRegressor(overrides={"data.group": "none"}))
    ]
    assert widths[0] > 2 * widths[1]


def test_an_interval_counts_groups():
    """Six groups support no finer quantile than their largest error."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6, 3)).repeat(5, axis=0), rng.normal(size=6).repeat(5) + rng.normal(0, 0.1, 30)
    uncertainty = BPRegressor(max_epochs=20).fit(x, y).model_.uncertainty
    assert uncertainty.half_widths(0.87) == uncertainty.residuals.max() > uncertainty.half_widths(0.7)


def test_no_skill_goes_by_the_headline_and_is_repeated(command):
    frame = curves(30)
    frame.assign(y=np.random.default_rng(0).normal(size=30).repeat(8) + frame.time / 100).to_csv(
        "own.csv", index=False
    )
    said = command(
        "train", "data.path=own.csv", "out=run", *(f"{key}={value}" for key, value in QUICK.items())
    )
    assert json.loads(Path("run/metrics.json").read_bytes())["validation"]["r2"] > 0.5
    predicted = command("predict", "model=run/model.safetensors", "data.path=own.csv")
    for text in (said, predicted, command("optimise", "model=run", "maximise=y")):
        assert "Warning: These inputs predict y hardly better than its mean does." in text


def test_the_headline_names_a_formula_and_a_perfect_accuracy_has_an_uncertainty(wavy):
    x = wavy(40)[0]
    brief = QUICK | {"model.hidden": [3], "data.test_fraction": 0.3}
    assert (
        "But y can be computed from a, c."
        in str(train(x.assign(y=x.a - x.c), overrides=brief)).splitlines()[0]
    )
    apart = x.assign(a=x.a + 9 * np.sign(x.a), y=np.where(x.a > 0, "high", "low"))
    test = train(apart, overrides=brief).metrics["test"]
    assert test["accuracy"] == 1 and test["standard_error"] > 0.05


def test_bounds_hold_in_predictions_intervals_and_the_best_settings(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 1, (60, 2)), columns=["dose", "time"])
    frame["removal (%)"] = (70 + 20 * frame.dose + 15 * frame.time + rng.normal(size=60)).clip(
        upper=99.8
    ) - rng.random(60)
    frame.to_csv("own.csv", index=False)
    highest = []
    for out, bounds in (("free", "none"), ("found", "auto"), ("given", "[0<=removal<=99.9]")):
        command(
            "train",
            "data.path=own.csv",
            f"out={out}",
            f"data.bounds={bounds}",
            "data.test_fraction=0",
            "report.page=false",
        )
        best = load(out).optimise(maximise="removal", extrapolate=True, where=["dose<=2", "time<=2"])
        highest.append(best.filter(like="removal").max(axis=None))
    assert highest[0] > 100 and highest[1:] == [100, 99.9]


def test_a_prediction_below_zero_is_warned_of_and_a_distilled_one_stays_above():
    x = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (80, 2)), columns=["a", "b"])
    y = 3 + 10 * x.a + x.b + np.random.default_rng(1).normal(0, 0.1, 80)
    far = pd.DataFrame({"a": [-0.8, 0.5], "b": [0.0, 0.5]})
    with pytest.warns(UserWarning, match="In 1 row, y is below zero, and no training row was"):
        assert BPRegressor().fit(x, y).predict(far)[0] < 0
    assert BPRegressor(overrides={"model.combine": "distil"}).fit(x, y).predict(far).min() > 0


def test_a_warm_start_does_not_call_a_specimen_new_and_uses_the_new_rows_of_known_ones(tmp_path):
    frame = curves(12)
    first = train(frame[frame.time <= 4], overrides=QUICK | {"model.hidden": [6]})
    second = train(frame, overrides=QUICK | {"solver.start": str(first.save(tmp_path / "first"))})
    assert second.metrics["test"]["rows"] == 48 and "rows of new specimens" not in str(second)
    np.testing.assert_array_equal(second.model.uncertainty.residuals, first.model.uncertainty.residuals)


@pytest.mark.parametrize(("options", "start"), [({}, 1), ({}, 0), ({"hidden": [10]}, 1)], ids=str)
def test_a_warm_start_on_a_further_range_keeps_the_old_one(options, start):
    rng = np.random.default_rng(0)

    def rows(count, low, high):
        x = rng.uniform([low, 0], [high, 1], (count, 2))
        return x, 20 * np.sin(1.5 * x[:, 0]) + 3 * x[:, 1] + rng.normal(0, 0.2, count)

    def error(x, y):
        return np.sqrt(np.square(model.model_.values(x)[:, 0] - y).mean())

    old, new = rows(500, 0, 1), rows(500, 1, 3)
    model = BPRegressor(warm_start=True, **options).fit(*rows(150, 0, 1))
    before = error(*old), error(*new)
    model.fit(*rows(40, start, 3))
    assert error(*old) < 2 * before[0] and error(*new) < before[1] / 5


def test_a_warm_start_of_classes_keeps_the_old_range_too():
    rng = np.random.default_rng(0)
    old, new = rng.uniform(0, 1, (200, 2)), rng.uniform([1.1, 0], [2, 1], (60, 2))
    model = BPClassifier(warm_start=True).fit(old, old[:, 1] > 0.5).fit(new, new[:, 1] < 0.5)
    assert model.score(old, old[:, 1] > 0.5) > 0.9 and model.score(new, new[:, 1] < 0.5) > 0.8
