"""A warm start from a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bptorch import BPClassifier, BPRegressor, load
from bptorch.model.constraints import unit_rows

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored" / "version_1"
PLAIN = ["model.hidden=[6]", "report.rivals=false"]


def splits(run):
    return pd.read_csv(f"{run}/predictions.csv").set_index("a").split


@pytest.mark.parametrize("fraction", ["0.3", "auto"])
def test_rows_that_any_earlier_run_trained_on_are_never_scored(train, wavy, fraction):
    trained_on = set()
    start = []
    for generation in range(3):
        x, y = (
            pd.concat(parts)
            for parts in zip(*(wavy(60, seed) for seed in range(generation + 1)), strict=True)
        )
        table = x.assign(y=y.y.to_numpy()).sample(frac=1, random_state=generation)[["c", "y", "b", "a"]]
        table.to_csv("table.csv", index=False, float_format=f"%.{(12, 4, 7)[generation]}f")
        metrics = train(
            f"run{generation}",
            *PLAIN,
            "data.target=y",
            f"data.test_fraction={fraction}",
            f"seed={generation}",
            *start,
        )
        split = splits(f"run{generation}")
        start = [f"solver.start=run{generation}"]
        split.index = table.a  # as it was before rounding
        scored = set(split.index[split != "train"])
        assert len(scored) == metrics["test"]["rows"] >= 18 and not scored & trained_on
        assert metrics["validation"]["rows"] <= len(table) - len(trained_on)
        trained_on |= set(split.index[split != "test"])


def test_test_rows_that_the_user_chose_are_checked_too(train):
    train("first", *PLAIN)
    metrics = train("second", "solver.start=first/model.safetensors", "data.test_last=40")
    assert metrics["rows"]["test"] == (splits("first").iloc[-40:] == "test").sum() < 20


def test_a_model_that_does_not_record_its_rows_gets_no_test_rows(train):
    model = load(STORED / "classes.safetensors")
    table = pd.DataFrame(
        {
            item.name: np.resize(item.categories or np.linspace(item.low, item.high, 30), 30)
            for item in model.inputs
        }
    )
    table.assign(**{model.targets.names[0]: model.predict(table)}).to_csv("table.csv", index=False)
    model.save("old.safetensors")
    for out, start in (("second", "old.safetensors"), ("third", "second")):
        metrics = train(out, f"solver.start={start}")
        assert metrics["test"] is None and any("none is held out" in note for note in metrics["notes"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.target=a"], "keeps its own target"),
        (["data.drop=a"], "needs a"),
        (["solver=auto"], "not solver=auto"),
        (["solver.start=igo"], "takes random, iga"),
    ],
)
def test_an_impossible_warm_start_is_refused(train, words, message):
    train("first", *PLAIN, "stop.max_epochs=2")
    with pytest.raises(SystemExit, match=message):
        train("second", "solver.start=first", *words)


@pytest.mark.parametrize("options", [{}, {"hidden": [8]}, {"hidden": [6], "solver": "lm"}])
def test_warm_start_begins_at_the_model_and_follows_new_rows(wavy, options):
    (x, y), (new, target), (fresh, truth) = wavy(60), wavy(150, 1), wavy(300, 2)
    estimator = BPRegressor(warm_start=True, **options).fit(x, y.y)
    before = estimator.predict(fresh)
    sizes = estimator.model_.hidden
    if "solver" not in options:
        still = BPRegressor(rate=1e-9, adapt="off", max_epochs=1, warm_start=True)
        still.model_ = estimator.model_
        still.feature_names_in_ = x.columns.to_numpy()
        still.n_features_in_ = 3
        for old, part in zip(estimator.model_.parts, still.fit(new, target.y).model_.parts, strict=True):
            for member, continued in zip(old.networks, part.networks, strict=True):
                np.testing.assert_allclose(continued[0].bias, member[0].bias, atol=1e-4)
                np.testing.assert_allclose(continued[-1].weight, member[-1].weight, atol=1e-4)
    estimator.fit(new, target.y + 1)
    assert estimator.model_.hidden == sizes
    assert np.std(estimator.predict(fresh) - truth.y) < np.std(before - truth.y)
    assert np.mean(estimator.predict(fresh) - truth.y) == pytest.approx(1, abs=0.1)


def test_the_applicability_domain_holds_the_earlier_rows_and_the_new_ones(wavy):
    x, y = wavy(100)
    estimator = BPRegressor(hidden=[4], warm_start=True).fit(x, y.y)
    model = estimator.fit(new := x[:12] / 5 + 1.5, y.y[:12]).model_
    both = pd.concat([x, new]).to_numpy()
    assert (model.distances(both) < 1).all() and model.domain.constraints.excess(
        unit_rows(model.inputs, both)
    ).max() < 1e-9
    assert model.domain.constraints.excess(unit_rows(model.inputs, np.array([[1.6, -0.9, 0]]))).max() > 0
    assert load(model.to_bytes()).domain.seen is None


def test_a_classifier_keeps_its_classes(wavy):
    x, y = wavy(200)
    labels = pd.Series(np.array(["low", "mid", "top"])[np.digitize(y.y, [-0.5, 0.5])])
    estimator = BPClassifier(warm_start=True).fit(x[:100], labels[:100])
    some = labels[100:] != "mid"
    estimator.fit(x[100:][some], labels[100:][some])
    assert (
        list(estimator.classes_) == ["low", "mid", "top"]
        and estimator.score(x[100:][some], labels[100:][some]) > 0.9
    )
    with pytest.raises(ValueError, match="no output for the class other"):
        estimator.fit(x, labels.replace("mid", "other"))
