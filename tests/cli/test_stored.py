"""Files that earlier releases saved. They are never made again: a new format adds a folder beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from bptorch import BPModule, load
from bptorch.errors import InputError

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_predicts_what_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_bytes())
    rows = pd.DataFrame(expected["rows"])
    for model in (load(path), load(load(path).to_bytes())):
        np.testing.assert_allclose(model.values(rows), expected["values"], rtol=1e-9)
        assert model.targets.classes == expected.get("classes")
        if "margin" in expected:
            upper = model.predict_interval(rows)[1]
            np.testing.assert_allclose(upper - model.predict(rows), expected["margin"][0])
        if "lower" in expected:
            bounds = [expected["lower"], expected["upper"]]
            np.testing.assert_allclose(model.predict_interval(rows), bounds, rtol=1e-9)
        if "distances" in expected:
            distances = model.distances(model.read(rows))
            np.testing.assert_allclose(distances, expected["distances"], rtol=1e-9, atol=1e-12)


def test_a_stored_lightning_checkpoint_predicts_what_it_did():
    path = STORED / "version_2" / "module.ckpt"
    expected = json.loads(path.with_suffix(".json").read_bytes())
    model = BPModule.load_from_checkpoint(path).to_model()
    np.testing.assert_allclose(model.values(np.array(expected["rows"])), expected["values"], rtol=1e-6)


def test_a_run_that_was_stopped_in_a_round_ends_as_its_release_would_have_ended_it(command):
    shutil.copytree(STORED / "version_2" / "run", "run")
    printed = command("train", "resume=run")
    scores = json.loads(Path("run/metrics.json").read_bytes())["test"]
    assert "begins again" not in printed and not list(Path("run").glob("before_restart*"))
    assert scores["accuracy"] == pytest.approx(145 / 150)
    assert scores["log_loss"] == pytest.approx(0.1236, abs=1e-3)


@pytest.mark.slow
def test_a_run_whose_rows_are_split_otherwise_today_keeps_its_files_and_begins_again(command):
    shutil.copytree(stored := STORED / "version_2" / "run", "run")
    config = Path("run/.hydra/config.yaml")
    config.write_text(config.read_text("utf-8").replace("test_fraction: auto", "test_fraction: 0.2"), "utf-8")
    assert "begins again from its settings" in command("train", "resume=run")
    for name in ("model.safetensors", "checkpoints/last.safetensors"):
        assert Path("run/before_restart_1", name).read_bytes() == (stored / name).read_bytes()
    assert json.loads(Path("run/metrics.json").read_bytes())["test"]["rows"] == 30


def test_a_run_that_was_stopped_while_pruning_resumes(command):
    shutil.copytree(run := STORED / "version_1" / "run", "run")
    command("train", "resume=run")
    metrics = json.loads(Path("run/metrics.json").read_bytes())
    assert metrics["stop_reason"] == "patience" and metrics["test"]["accuracy"] > 0.85
    before, after = (
        safetensors.numpy.load_file(Path(folder, "checkpoints/last.safetensors")) for folder in (run, "run")
    )
    assert after["training/elapsed"] > before["pruning/elapsed"]
    known = before["training/history.epochs"] == after["training/history.epochs"]
    known &= before["training/history.epochs"] > 0
    assert known.sum() > 8 * 20
    np.testing.assert_array_equal(
        *(tensors["training/history.values"][known][:, :2] for tensors in (before, after))
    )


def test_a_stored_forecast_makes_its_windows_from_a_series(command):
    pd.DataFrame({"year": [2002, 2001], "y": [5.168, 0.038]}).to_csv("series.csv", index=False)
    command(
        "predict",
        f"model={STORED / 'version_1' / 'forecast.safetensors'}",
        "data.path=series.csv",
        "out=a.csv",
    )
    assert pd.read_csv("a.csv").iloc[-1][["year", "predicted_y"]].tolist() == pytest.approx(
        [2003, 9.072243384]
    )


def test_a_stored_forecast_of_several_steps_gives_what_it_did(command):
    path = STORED / "version_2" / "forecast.safetensors"
    expected = json.loads(path.with_suffix(".json").read_bytes())
    pd.DataFrame(expected["series"]).to_csv("series.csv", index=False)
    command("predict", f"model={path}", "data.path=series.csv", "out=a.csv")
    forecast = pd.DataFrame(expected["forecast"])
    np.testing.assert_allclose(pd.read_csv("a.csv")[list(forecast)].tail(3), forecast, rtol=1e-9)


def test_truncated_foreign_and_newer_models_get_a_message(tmp_path):
    whole = (STORED / "version_1" / "classes.safetensors").read_bytes()
    for content, message in [
        (whole[:-9], "damaged"),
        (b"\x80\x04cos\nsystem\n.", "not a bptorch model"),
        (safetensors.numpy.save({"weight": np.ones(2)}), "not a bptorch model"),
        (whole.replace(b'format_version\\": 1', b'format_version\\": 9'), "upgrade bptorch"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(tmp_path / "file")
