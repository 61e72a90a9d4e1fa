import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from safetensors.numpy import load_file

from bptorch import load
from bptorch.ensembles.checkpoints import JobCheckpoint
from bptorch.ensembles.context import Meter

pytestmark = pytest.mark.slow

LONG = ["data.path=table.csv", "stop.patience=null", "stop.max_epochs=100000000", "report.page=false"]


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these signals")
def test_each_signal_saves_the_model_and_names_the_command_that_resumes(launch, command):
    process = launch("train", *LONG, "out=my run", PYTHONIOENCODING="ascii")
    wait_for("my run/checkpoints/last.safetensors", process)
    epochs = []
    for number in (signal.SIGTERM, signal.SIGINT):
        process.send_signal(number)
        message = process.communicate()[1]
        assert process.returncode == 130 and "Traceback" not in message
        metrics = json.loads(Path("my run/metrics.json").read_bytes())
        assert metrics["stop_reason"] == "interrupted" and len(load("my run").members) == 8
        epochs.append(metrics["epochs"])
        if number == signal.SIGTERM:
            checkpoint = Path("my run/checkpoints/last.safetensors")
            written = checkpoint.stat().st_mtime_ns
            process = launch("train", *shlex.split(message.splitlines()[-1])[2:])
            while checkpoint.stat().st_mtime_ns == written:
                assert process.poll() is None, process.communicate()
                time.sleep(0.02)
    assert 0 < epochs[0] < epochs[1]

    Path("table.csv").write_text(Path("table.csv").read_text() + "0,0,0,0\n")
    with pytest.raises(SystemExit, match="data has changed"):
        command("train", "resume=my run")


def test_a_finished_run_is_left_alone(train, command):
    train("run")
    written = Path("run/metrics.json").stat().st_mtime_ns
    assert "nothing to resume" in command("train", "resume=run")
    assert Path("run/metrics.json").stat().st_mtime_ns == written


@pytest.mark.parametrize("combine", ["average", "distil"])
def test_finished_rounds_are_kept_as_models_and_not_trained_again(train, command, monkeypatch, combine):
    words = ["data.test_fraction=0", "data.cross_validate=3", "stop.max_epochs=5", f"model.combine={combine}"]
    words.append("trainer.threads=1")  # so that the rounds run in sequence
    whole = train("whole", *words)
    conclude = JobCheckpoint.conclude

    def interrupting(self, files):
        conclude(self, files)
        if "2" in self.prefix:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(JobCheckpoint, "conclude", interrupting)
        patch.setattr("bptorch.cli.run.leave_now", sys.exit)
        train("cut", *words)
    assert json.loads(Path("cut/metrics.json").read_bytes())["stop_reason"] == "interrupted"
    stages = {key.split("/")[0] for key in load_file("cut/checkpoints/last.safetensors") if "cross" in key}
    assert stages == {"cross-validation 1, result", "cross-validation 2, result"}
    concluded = []
    monkeypatch.setattr(JobCheckpoint, "conclude", lambda self, files: concluded.append(self.prefix))
    command("train", "resume=cut")
    assert concluded == ["cross-validation 3, "]
    assert json.loads(Path("cut/metrics.json").read_bytes()) == whole


def test_an_interruption_while_saved_stages_are_replayed_keeps_the_saved_model(train, command, monkeypatch):
    train("run", "stop.max_epochs=5")
    Path("run/checkpoints/finished").unlink()
    saved = Path("run/model.safetensors").read_bytes()
    monkeypatch.setattr(Meter, "finish_stage", lambda _: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr("bptorch.cli.run.leave_now", sys.exit)
    with pytest.raises(SystemExit, match="130"):
        command("train", "resume=run")
    assert Path("run/model.safetensors").read_bytes() == saved


def test_a_change_in_the_first_rows_of_a_series_is_refused(command):
    words = ["data.path=table.csv", "data.lags=4", "stop.max_epochs=3", "report.page=false"]
    command("train", *words, "out=run")
    Path("run/checkpoints/finished").unlink()
    table = pd.read_csv("table.csv", dtype=str)
    table.loc[0, "y"] = "0.5"
    table.to_csv("table.csv", index=False)
    with pytest.raises(SystemExit, match="data has changed"):
        command("train", "resume=run")
