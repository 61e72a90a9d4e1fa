import json
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bptorch import load
from bptorch.cli.folder import claim
from bptorch.data.splits import assign_folds
from bptorch.report import plot_network

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parents[1] / "tables" / "samples"


def test_the_default_run_leaves_its_files_and_prints_little(launch, here, rendered):
    out, err = (process := launch("train")).communicate()
    assert (process.returncode, err) == (0, "")
    assert "compiled back end" in out and "a linear model's" in out and len(out.splitlines()) < 16
    assert "Warning" not in out
    (folder,) = (here / "runs").iterdir()
    assert {path.name for path in folder.iterdir()} == {
        *("model.safetensors", "metrics.json", "predictions.csv", "report.html", "profiler.html"),
        *("plots", "tensorboard", "checkpoints", ".hydra"),
    }
    metrics = json.loads((folder / "metrics.json").read_bytes())
    assert metrics["rows"] == {"train": 150, "test": 0, "unlabelled": 0}
    assert (metrics["evaluation"], metrics["test"]["rows"]) == ("cross_validation", 150)
    assert metrics["test"]["accuracy"] > 0.9

    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert {"error/train", "error/validation", "rate", "nodes", "score/test_accuracy"} <= set(
        events.Tags()["scalars"]
    )
    assert events.Tags()["histograms"] and events.Tags()["images"] and events.PluginTagToContent("hparams")
    nodes = events.Scalars("nodes")
    left = np.mean([sum(hidden) for hidden in metrics["hidden"]])
    removed = len(metrics["removals"]) / len(metrics["hidden"])
    assert removed and (nodes[0].value, nodes[-1].value) == pytest.approx((left + removed, left))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--logdir={here / 'runs'}", "--host=127.0.0.1", f"--port={port}", "--load_fast=false"]
    with subprocess.Popen(
        [sys.executable, "-m", "tensorboard.main", *options], stderr=subprocess.PIPE, text=True
    ) as board:
        try:
            assert any("http://" in line for line in board.stderr)
            for _ in range(10):  # until it has read the events
                if "error/validation" in (page := rendered(f"http://127.0.0.1:{port}/#timeseries", 8_000)):
                    break
                time.sleep(1)
        finally:
            board.kill()
    assert "error/validation" in page and "<line-chart" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.path=nowhere.csv"], "nowhere.csv"),
        (["data.path=table.csv", "data.target=z"], "a, b, c, y"),
        ([f"data.path={SAMPLES / 'typo.csv'}"], r"[Rr]ow \d+"),
        (["solver.rte=1"], "Did you mean solver.rate"),
        (["momentum=1"], "Did you mean solver.momentum"),
        (["solver=ln"], "bp"),
        (["model.activation=tahn"], "Did you mean tanh"),
        (["solver.momentum=1"], "below 1"),
        (["solver.rate=fast"], "solver.rate"),
        (["solver.rate=0,1"], "a decimal with a point"),
        (["model.hidden=[0]"], "at least 1"),
        (["model.hidden=[8"], "Cannot read"),
        (["table.csv"], "data.path=table.csv"),
        (["out=table.csv/run"], "Cannot make the folder"),
        (["resume=."], "no checkpoint yet"),
        (["resume=.", "seed=1"], "no other override"),
        (["solver=lm", "model.hidden=[999]"], "solver=bp"),
        (["data=diabetes", "solver.rate=1", "solver.adapt=off"], "diverged"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(command, here, words, message):
    with pytest.raises(SystemExit, match=message) as leaving:
        command("train", *words)
    assert leaving.value.code.startswith("Error: ") and "\n" not in leaving.value.code
    assert [path.name for path in here.rglob("*") if path.is_file()] == ["table.csv"]


def test_a_folder_is_never_shared(train):
    assert len({claim(None, "same") for _ in range(3)}) == 3
    train("run")
    with pytest.raises(SystemExit, match="never overwrites"):
        train("run")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["data.select_inputs=true", "solver=lm", "model.members=2"],
        # With data.every_step, the last fit would train on the test rows too.
        ["data.lags=3", "data.inputs=[a,kind]", "data.every_step=false"],
    ],
)
def test_changing_the_test_rows_leaves_the_model_unchanged(train, words):
    table = pd.read_csv("table.csv")
    table.insert(0, "kind", np.where(table.a > 0, "high", "low"))
    table.insert(3, "twin", 2 * table.b)
    table.loc[5, "c"] = None
    for name in ("first", "second"):
        table.to_csv("table.csv", index=False)
        train(name, "data.test_last=20", *words)
        table.loc[100:, ["a", "twin", "c", "y"]] = np.random.default_rng(0).normal(50, 9, (20, 4))
        table.loc[100:, "kind"] = "other"
    first, second = load("first"), load("second")
    # Only the record of the score may differ.
    assert second.targets.no_skill == [0]
    schema = replace(second.schema, targets=replace(second.targets, no_skill=first.targets.no_skill))
    assert replace(second, schema=schema).to_bytes() == first.to_bytes()


def test_a_pruned_ensemble_predicts_and_exports_alike(train, command, here):
    folder = "数据 (新) ${x}"
    names = {"a": "温度(℃)", "y": "产率(%), 干"}
    pd.read_csv("table.csv").rename(columns=names).to_excel(f"{folder}.xlsx", index=False)
    metrics = train(
        folder,
        f"data.path={folder}.xlsx",
        f"data.target=[{names['y']},c]",
        "model.hidden=[14,9]",
        "data.cross_validate=2",
        "stop.pooled=false",  # so that the members end with different shapes
    )
    assert (
        list(metrics["test"]["per_target"]) == [names["y"], "c"]
        and metrics["cross_validation"]["rounds"] == 2
    )
    assert len({tuple(hidden) for hidden in metrics["hidden"]}) > 1

    command("predict", f"model={folder}/model.safetensors", f"data.path={folder}.xlsx", "out=new.csv")
    new = pd.read_csv("new.csv")
    written = pd.read_csv(here / folder / "predictions.csv")
    columns = [f"predicted_{names['y']}", "predicted_c"]
    np.testing.assert_allclose(new[columns], written[columns])
    assert (new.lower_90_c < new.predicted_c).all()
    np.testing.assert_allclose(load(folder).predict(new), written[columns])
    command("export", f"model={folder}", "out=model.py")
    np.testing.assert_allclose(runpy.run_path("model.py")["predict"](new), written[columns])

    for out, message in (("new.csv", "overwrite=true"), (f"{folder}.xlsx", "one of this command's inputs")):
        with pytest.raises(SystemExit, match=message):
            command(
                "predict",
                f"model={folder}",
                f"data.path={folder}.xlsx",
                f"out={out}",
                f"overwrite={out != 'new.csv'}",
            )
    with pytest.raises(SystemExit, match="one of this command's inputs"):
        command("export", f"model={folder}", "format=c", f"out={folder}/model.safetensors", "overwrite=true")


def test_help_errors_predict_and_export_do_not_import_lightning(train, launch):
    train("run")
    for name, *words, status in [
        ("train", "--help", 0),
        ("train", "solver.rate=7", 1),
        ("predict", "model=run", "data.path=table.csv", 0),
        ("export", "model=run", "format=c", 0),
    ]:
        imports = (process := launch(name, *words, python=["-X", "importtime"])).communicate()[1]
        assert process.returncode == status and " hydra" in imports
        assert not re.search(r"\| +(lightning|torch)$", imports, re.M)


def test_a_failed_plot_costs_nothing_else_and_the_reports_command_repeats_the_run(
    command, here, monkeypatch, capsys
):
    shutil.copy("table.csv", "my table.csv")
    monkeypatch.setattr(plot_network, "_diagram", lambda *_: 1 / 0)
    with pytest.raises(AssertionError, match="Could not draw"):  # the fixture's own check of stderr
        command("train", "data.path=my table.csv", "stop.patience=5", "data.test_fraction=0.2", "out=first")
    assert (here / "first" / "report.html").exists()
    words = shlex.split(json.loads((here / "first/.hydra/command.json").read_bytes()))
    command("train", *words[2:], "report.page=false", "out=second")
    assert Path("first/model.safetensors").read_bytes() == Path("second/model.safetensors").read_bytes()


def test_a_round_of_cross_validation_may_lack_a_sparse_column(train):
    table = pd.read_csv("table.csv")[:12]
    table.insert(0, "rare", None)
    table.loc[np.flatnonzero(assign_folds(12, 2, 0) == 0)[:2], "rare"] = [1.5, 2.5]
    table.to_csv("table.csv", index=False)
    assert train("run", "data.test_fraction=0", "data.cross_validate=2")["cross_validation"]["rounds"] == 2


def test_an_ascii_table_of_noise_is_warned_of_as_noise_only(command):
    pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)).round(2), columns=["a", "b"]).to_csv(
        "noise.csv", index=False
    )
    printed = command("train", "data.path=noise.csv", "report.page=false")
    assert "hardly better than its mean" in printed and "was read as" not in printed


def test_distilling_says_what_it_costs(command):
    words = ["model.combine=distil", "model.distil_weights=6", "stop.max_epochs=60", "data.test_fraction=0.3"]
    said = command("train", "data.path=table.csv", *words, "report.page=false", "out=run")
    metrics = json.loads(Path("run/metrics.json").read_bytes())
    cost = metrics["test"]["rmse"] / metrics["baselines"]["blend"]["rmse"] - 1
    assert metrics["hidden"] == [[1]] and f"({cost:+.1%})" in said and "much less accurate" in said


def test_full_width_signs_and_quotes_that_a_shell_left_on_are_read(command):
    words = ["data.path＝'table.csv'", "ｄａｔａ.target＝ｙ", "model.hidden=［３，２］", "stop.max_epochs=1"]
    command("train", *words, "data.test_fraction=0", "report.page=false", "out=run")
    assert json.loads(Path("run/metrics.json").read_bytes())["start_hidden"] == [3, 2]
