"""The console summary, metrics.json and predictions.csv."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.evaluation.evaluate import Round, evaluate
from bptorch.loading.dataset import load_dataset
from bptorch.report.outputs import write_results
from bptorch.report.summary import summary

pytestmark = pytest.mark.filterwarnings("error")


def written(folder, results):
    write_results(folder, results)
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
    assert "no test rows" in summary(results, False)


def test_summary_tells_the_run_in_ascii(curved, make_fit, search):
    fit = make_fit(curved, search=search, notes=["Dropped c."])
    results = evaluate(curved, fit, 0, [Round(np.arange(40), np.arange(40, 80), fit.model)])
    text = summary(results, suggest_auto=True)
    assert text.isascii()
    for words in (
        "2-13-1, pruned to 2-(11 to 12)-1",
        "3 of 26 hidden nodes: 2 by F test, 1 by dead zone",
        "after 40 epochs, because the validation error stopped improving",
        "Dropped c.",
        search.verdict,
        "linear baseline",
        "Cross-validated RMSE",
        "solver=auto",
    ):
        assert words in text
    assert "Warning" not in text
    assert "solver=auto" not in summary(results, suggest_auto=False)


def test_summary_names_the_target_that_a_line_fits_better(curved, make_dataset, make_fit):
    targets = {"curve": curved.targets["y"].to_numpy(), "li\x1b[2Jne\r": curved.inputs["a"].to_numpy()}
    dataset = make_dataset(curved.inputs.to_dict("list"), targets)
    text = summary(evaluate(dataset, make_fit(dataset), 0), False)
    assert r"does not beat the linear baseline on the test rows for li\x1b[2Jne" in text
    assert text.replace("\n", "").isprintable()


def test_a_forecast_is_dated_and_compared_with_the_last_value(tmp_path, make_fit):
    months = pd.period_range("2020-01", periods=48, freq="M")
    pd.DataFrame({"month": months, "sales": 100.5 + 2 * np.arange(48)}).to_csv(
        tmp_path / "s.csv", index=False
    )
    dataset = load_dataset(DataSettings(path=str(tmp_path / "s.csv"), lags=3, horizon=2, every_step=False), 0)
    fit = make_fit(dataset)
    results = evaluate(dataset, replace(fit, model=replace(fit.model, residuals=None)), 0)
    assert results.baselines["last_value"]["rmse"] == pytest.approx(4)
    forecast = summary(results, False).split("Forecast beyond")[1]
    assert "2024-01" in forecast and "2024-02" in forecast and "2023-12" not in forecast
