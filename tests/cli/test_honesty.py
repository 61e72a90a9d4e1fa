"""Tables that could give a wrong answer with no warning. Each is run through the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bptorch import load

pytestmark = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(command):
    """Trains on a frame. Returns the metrics and the summary."""

    def train(frame, out, *words):
        frame.to_csv("own.csv", index=False)
        said = command("train", "data.path=own.csv", "report.page=false", "logger=null", f"out={out}", *words)
        return json.loads(Path(out, "metrics.json").read_bytes()), said

    return train


@pytest.fixture
def predict(command):
    def rows(model, text):
        Path("new.csv").write_text(text, "utf-8")
        said = command("predict", f"model={model}", "data.path=new.csv", "out=out.csv", "overwrite=true")
        return pd.read_csv("out.csv"), said

    return rows


def smooth(rng, rows):
    frame = pd.DataFrame(rng.uniform(1, 3, (rows, 2)).round(4), columns=["a", "b"])
    return frame.assign(y=10 * np.sin(frame.a * 2) + frame.b**2 + 20 + 0.5 * rng.normal(size=rows))


def error(model, frame):
    return np.sqrt(np.square(load(model).predict(frame) - frame.y).mean())


QUICK = ("stop.patience=100", "report.rivals=false")


def test_replicates_of_noise_score_nothing(run, rng):
    frame = pd.DataFrame(rng.normal(size=(50, 6)).repeat(3, axis=0), columns=list("abcdey"))
    metrics, said = run(frame, "run", *QUICK)
    assert metrics["test"]["r2"] < 0.1 and "Kept replicates" in said
    assert run(frame, "old", "data.group=none", "data.test_fraction=0.15")[0]["test"]["r2"] > 0.3


def test_random_walks_are_scored_on_the_latest_rows_and_the_saved_model_is_then_trained_on_them(run, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 4)).cumsum(axis=0), columns=list("abcy"))
    frame.insert(0, "date", pd.date_range("2024-01-01", periods=300))
    first, _ = run(frame, "first", *QUICK)
    second, said = run(frame.assign(y=frame.y + 3 * (frame.index >= 255)), "second", *QUICK)
    assert first["test"]["r2"] < 0.2 and "repeated with the test rows" in said
    first_rows, second_rows = (pd.read_csv(f"{name}/predictions.csv") for name in ("first", "second"))
    assert list(first_rows.split) == ["train"] * 255 + ["test"] * 45
    assert (
        first_rows.predicted_y.equals(second_rows.predicted_y) and first["validation"] == second["validation"]
    )
    assert (load("second").predict(frame[255:]) - load("first").predict(frame[255:])).mean() > 1


def test_a_small_table_is_cross_validated_and_no_row_informs_its_own_prediction(run, rng):
    frame = smooth(rng, 24)
    metrics, said = run(frame, "first", *QUICK)
    run(frame.assign(y=frame.y + 4 * (frame.index == 7)), "second", *QUICK)
    first, second = (pd.read_csv(f"{name}/predictions.csv") for name in ("first", "second"))
    assert (metrics["evaluation"], metrics["rows"]["train"], metrics["rows"]["test"]) == (
        "cross_validation",
        24,
        0,
    )
    assert metrics["test"]["rmse"] == pytest.approx(np.sqrt(np.square(first.y - first.predicted_y).mean()))
    assert metrics["test"]["rmse"] == metrics["cross_validation"]["mean"] and "standard error" in said
    np.testing.assert_allclose(first.fitted_y, load("first").predict(frame))
    same = (first.predicted_y == second.predicted_y) & (first.upper_90_y == second.upper_90_y)
    assert same[7] and same.sum() <= 3


def test_leave_one_out_gives_the_rmse_and_a_winning_quadratic_is_named(run, rng):
    frame = smooth(rng, 14)
    metrics, said = run(
        frame.assign(y=frame.a * frame.b), "run", "data.cross_validate=14", "stop.max_epochs=50"
    )
    assert metrics["cross_validation"]["mean"] == metrics["test"]["rmse"] > metrics["test"]["mae"]
    assert "does not beat a quadratic model" in said and metrics["baselines"]["trees"]["rows"] == 14


@pytest.mark.parametrize("name", ["a", "y"])
def test_an_outlier_costs_little_and_the_test_score_is_given_with_and_without_outliers(run, rng, name):
    frame, fresh = smooth(rng, 240), smooth(rng, 1000)
    run(frame, "valid", "data.test_last=40", *QUICK)
    frame.loc[[5, 230], name] *= 100
    metrics, said = run(frame, "outliers", "data.test_last=40", "report.page=true", *QUICK)
    assert error("outliers", fresh) < 1.15 * error("valid", fresh)
    assert f"row 7, column '{name}'" in said and f"row 232, column '{name}'" in said
    assert (metrics["test"]["rows"], metrics["test_without_wild"]["rows"]) == (40, 39)
    assert metrics["baselines_without_wild"]["linear"]["rows"] == 39
    assert metrics["test_without_wild"]["rmse"] < 1 < metrics["test"]["rmse"]


def test_a_missed_class_is_named_and_weights_find_it(run, rng):
    frame = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"])
    frame["state"] = np.where(frame.a + rng.normal(size=800) > 2.4, "fault", "ok")
    metrics, said = run(frame, "plain", "report.page=true", *QUICK)
    assert "misses the class 'fault'" in said and "data.class_weight=balanced" in said
    assert {"roc", "precision_recall"} <= {path.stem for path in Path("plain/plots").iterdir()}
    rows = pd.read_csv("plain/predictions.csv")
    assert rows.validation_probability_fault.notna().equals(rows.split == "train")
    balanced, said = run(frame, "balanced", "data.class_weight=balanced", *QUICK)
    assert balanced["validation"]["balanced_accuracy"] > 0.75 > metrics["validation"]["balanced_accuracy"]
    assert "misses" not in said


@pytest.mark.parametrize("solver", ["bp", "lm", "direct"])
def test_targets_that_were_never_measured_together(run, rng, solver):
    frame = smooth(rng, 240)
    frame = frame.assign(
        z=(frame.a * frame.b).where(frame.index % 2 == 0), y=frame.y.where(frame.index % 2 == 1)
    )
    words = "data.target=[y,z]", "data.test_fraction=0.15", f"solver={solver}"
    metrics, _ = run(frame, "run", *words, f"report.page={solver == 'bp'}")
    assert metrics["rows"]["unlabelled"] == 0
    assert all(
        scores["r2"] > 0.95 and 10 < scores["rows"] < 26 for scores in metrics["test"]["per_target"].values()
    )
    assert all(coverage > 0.6 for coverage in metrics["intervals"]["test_coverage"].values())


@pytest.fixture
def model(run, rng):
    """A model of a pressure typed with its unit, a percentage typed without, and two correlated inputs."""
    size, kpa, wet = rng.uniform([1, 100, 5], [9, 900, 30], (250, 3)).T.round(1)
    columns = {
        "p": [f"{pressure} kPa" for pressure in kpa],
        "wet (%)": wet,
        "length (mm)": size,
        "width": size + rng.normal(0, 0.1, 250),
    }
    run(pd.DataFrame(columns).assign(grade=["Good", "Average"] * 125, y=kpa / 10 + wet), "model", *QUICK)
    return "model"


HEAD = "p,wet (%),length (mm),width,grade"


def test_prediction_keeps_to_the_units_of_training(model, predict):
    plain, typed = (predict(model, f"{HEAD}\n{row},5,Good\n")[0] for row in ("500,20,5", "500 KPA,20%,5 mm"))
    assert typed.predicted_y[0] == pytest.approx(plain.predicted_y[0]) == pytest.approx(70, abs=2)
    for row, units in (("5 bar,20,5", ("bar", "kPa")), ("500,20,5 cm", ("cm", "mm"))):
        with pytest.raises(SystemExit, match="is in {}, but training had this column in {}".format(*units)):
            predict(model, f"{HEAD}\n{row},5,Good\n")


def test_prediction_returns_every_row_flags_a_far_one_and_scores(model, predict):
    rows, said = predict(
        model,
        f"{HEAD},y\n400,10,2,2,Good,50\n600,-999,4,4,Good,-999\n600,20,2,8,Good,83\n500,15,5,5,Average,65\n",
    )
    assert list(rows.warning.fillna("").str[:7]) == ["", "missing", "far fro", ""]
    assert (widths := rows.upper_90_y - rows.lower_90_y)[2] > 2 * widths[0]
    assert f"on 3 rows: RMSE {np.sqrt(np.square(rows.y - rows.predicted_y).drop(1).mean()):.4g}" in said
    rows, _ = predict(
        model,
        f"{HEAD}\n"
        + "".join(
            f"{p},{w},{s},{s},Good\n" for p, w, s in [(200, 10, 2), (300, 12, 3), (700, 23, 7), (400, 15, 4)]
        ),
    )
    assert len(rows) == 4  # the last is the mean of the others


def test_predict_says_when_it_scores_training_rows(train, command, wavy):
    train("run", "model.hidden=[4]")
    x, y = wavy(seed=1)
    x.assign(y=y.y).to_csv("new.csv", index=False)
    assert "the inputs of about 85% of the rows" in command("predict", "model=run", "data.path=table.csv")
    said = command("predict", "model=run", "data.path=new.csv")
    assert "Scores for y" in said and "not a test score" not in said
