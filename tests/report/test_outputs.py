"""The console summary, metrics.json and predictions.csv."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.evaluation.evaluate import evaluate
from bptorch.loading.dataset import load_dataset
from bptorch.messages import Message
from bptorch.model.uncertainty import Uncertainty
from bptorch.report import outputs
from bptorch.report.outputs import write_results
from bptorch.report.summary import summary
from bptorch.report.text import number

pytestmark = pytest.mark.filterwarnings("error")


def written(folder, results):
    write_results(folder, outputs.metrics(results), outputs.predictions(results))
    metrics = json.loads((folder / "metrics.json").read_text("utf-8"), parse_constant=pytest.fail)
    return metrics, pd.read_csv(folder / "predictions.csv", encoding="utf-8-sig")


def test_metrics_hold_the_record_in_strict_json(tmp_path, curved, make_fit, search):
    metrics, _ = written(tmp_path, evaluate(curved, make_fit(curved, search=search), 0))
    assert metrics["rows"] == {"train": 80, "test": 20, "unlabelled": 0}
    assert (metrics["hidden"], metrics["start_hidden"]) == ([[12], [11]], [13])
    assert (metrics["epochs"], metrics["stop_reason"], metrics["updates"]) == (40, "patience", 5600)
    assert metrics["removals"][1] == {"member": 1, "layer": 0, "node": 0, "epoch": 20, "rule": "dead zone"}
    assert [trial["error"] for trial in metrics["search"]["trials"]] == [0.9, 0.5, None]
    assert metrics["test"]["rmse"] < metrics["baselines"]["linear"]["rmse"]


def test_predictions_keep_the_users_columns_and_rows(tmp_path, make_dataset, make_fit):
    x = np.linspace(0, 1, 30)
    dataset = make_dataset({"Split": x}, {"y": np.where(x < 1, x * x, np.nan)}, test=0)
    fit = make_fit(dataset, validation=None)
    results = evaluate(dataset, fit, 0)
    metrics, table = written(tmp_path, results)
    assert list(table) == ["Split", "y", "split_2", "predicted_y", "lower_90_y", "upper_90_y"]
    assert list(table["split_2"]) == ["train"] * 29 + ["unlabelled"]
    np.testing.assert_allclose(table["predicted_y"], fit.model.predict(dataset.inputs))
    assert metrics["test"] is metrics["validation"] is metrics["baselines"]["linear"] is None
    assert "no test rows" in summary(results)


def test_summary_tells_the_run_in_ascii(curved, make_fit, make_round, search):
    fit = make_fit(curved, search=search, notes=[Message("dropped", "Dropped c.")])
    text = summary(
        evaluate(curved, fit, 0, [make_round(curved, fit.model, np.arange(40), np.arange(40, 80))])
    )
    assert text.isascii()
    for words in (
        "2-13-1, pruned to 2-(11 to 12)-1",
        "pruning removed 3 of 26 hidden nodes",
        "after 40 epochs, because the validation error stopped improving",
        "Dropped c.",
        search.verdict,
        "linear baseline",
        "Cross-validated RMSE",
    ):
        assert words in text
    assert "Warning" not in text and "solver=auto" not in text


def test_summary_has_the_score_once_then_the_warnings_then_what_was_read(curved, make_fit):
    results = evaluate(curved, make_fit(curved, notes=[Message("odd", "Look here.", warning=True)]), 0)
    text = summary(results)
    score = number(results.scores["test"]["rmse"])
    assert text.count(score) == 1 and score in text.splitlines()[0]
    assert text.index("Warning: Look here.") < text.index("Read it.") < text.index("Model ")


@pytest.mark.parametrize(
    ("rows", "noise", "kind", "advised"),
    [
        (100, 0.3, "blend", False),
        (100, 0, "blend", True),
        (2_500, 0.3, "blend", True),
        (2_500, 0, "auto", False),
    ],
)
def test_auto_is_advised_only_where_it_could_help(make_dataset, make_fit, search, rows, noise, kind, advised):
    x, errors = np.random.default_rng(0).uniform(-1, 1, (2, rows))
    dataset = make_dataset({"x": x}, {"y": x * x + noise * errors})
    results = evaluate(dataset, make_fit(dataset, search=search._replace(kind=kind)), 0, rivals=False)
    assert ("solver=auto" in summary(results)) == advised


def test_summary_names_the_target_that_a_line_fits_better(curved, make_dataset, make_fit):
    targets = {"curve": curved.targets["y"].to_numpy(), "li\x1b[2Jne\r": curved.inputs["a"].to_numpy()}
    dataset = make_dataset(curved.inputs.to_dict("list"), targets)
    text = summary(evaluate(dataset, make_fit(dataset), 0))
    assert r"does not beat the linear baseline on the test rows for li\x1b[2Jne" in text
    assert text.replace("\n", "").isprintable()


def test_a_forecast_is_dated_and_compared_with_the_last_value(tmp_path, make_fit):
    months = pd.period_range("2020-01", periods=48, freq="M")
    pd.DataFrame({"month": months, "sales": 100.5 + 2 * np.arange(48)}).to_csv(
        tmp_path / "s.csv", index=False
    )
    dataset = load_dataset(DataSettings(path=str(tmp_path / "s.csv"), lags=3, horizon=2, every_step=False), 0)
    fit = make_fit(dataset)
    results = evaluate(dataset, replace(fit, model=replace(fit.model, uncertainty=Uncertainty())), 0)
    assert results.baselines["last_value"]["rmse"] == pytest.approx(4)
    forecast = summary(results).split("Forecast beyond")[1]
    assert "2024-01" in forecast and "2024-02" in forecast and "2023-12" not in forecast
