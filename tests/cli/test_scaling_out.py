import json
import logging
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightning.pytorch.utilities import rank_zero_only
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bptorch import load

pytestmark = pytest.mark.slow

QUICK = ["data.path=table.csv", "data.test_fraction=0.15", "report.page=false", "stop.patience=20"]
not_on_windows = pytest.mark.skipif(os.name == "nt", reason="several processes are refused on Windows")


def finished(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


@not_on_windows
def test_members_shared_among_two_processes_give_the_same_file(train, launch, here):
    words = ["data.test_fraction=auto", "data.cross_validate=2", "stop.max_epochs=30"]
    scores = train("one", *words)["test"]
    printed = finished(launch("train", *QUICK, *words, "trainer.devices=2"))
    assert printed.count("members shared among 2 processes") == 1
    (folder,) = (here / "runs").iterdir()
    assert (folder / "model.safetensors").read_bytes() == Path("one/model.safetensors").read_bytes()
    assert json.loads((folder / "metrics.json").read_bytes())["test"] == scores


@not_on_windows
def test_rows_shared_among_two_processes_give_the_same_network(train, launch):
    words = [
        "model.members=1",
        "solver.batch_size=25",
        "solver.backend=torch",
        "trainer.precision=64",
        "stop.max_epochs=40",
    ]
    train("one", *words)
    assert "rows shared among 2" in finished(launch("train", *QUICK, *words, "trainer.devices=2", "out=two"))
    table = pd.read_csv("table.csv")
    np.testing.assert_allclose(load("two").predict(table), load("one").predict(table), atol=1e-9)


@not_on_windows
def test_every_solver_of_auto_is_shared_among_two_processes(train, launch):
    words = ["solver=auto", "model.members=2", "stop.max_epochs=40"]
    train("one", *words)
    finished(launch("train", *QUICK, *words, "trainer.devices=2", "out=two", SLURM_NTASKS="8"))
    assert '"lm"' in Path("two/metrics.json").read_text()
    table = pd.read_csv("table.csv")
    np.testing.assert_allclose(load("two").predict(table), load("one").predict(table), atol=1e-4)


@not_on_windows
def test_two_processes_begin_a_stale_run_again_together(train, launch):
    train("run", "model.hidden=[3]")
    Path("run/checkpoints/finished").unlink()
    config = Path("run/.hydra/config.yaml")
    text = config.read_text("utf-8").replace("devices: 1", "devices: 2")
    config.write_text(text.replace("test_fraction: 0.15", "test_fraction: 0.3"), "utf-8")
    printed = finished(launch("train", "resume=run"))
    assert printed.count("begins again") == 1 and "shared among 2 processes" in printed


@not_on_windows
def test_ctrl_c_ends_the_workers(launch):
    endless = ["stop.patience=null", "stop.max_epochs=100000000"]
    process = launch("train", *QUICK[:3], *endless, "trainer.devices=2", "out=run")
    while not Path("run/checkpoints/last.safetensors").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1]  # returns once the worker has closed the pipes too
    assert process.returncode == 130 and "Traceback" not in message


@not_on_windows
@pytest.mark.parametrize("tasks", [{}, {"SLURM_NTASKS_PER_NODE": "4", "SLURM_STEP_NUM_TASKS": "4"}])
def test_slurm_tasks_must_match_the_devices(train, monkeypatch, tasks):
    for name, value in (
        {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NNODES": "1"} | tasks
    ).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="srun --nodes=1 --ntasks-per-node=2"):
        train("run", "trainer.devices=2")


def test_a_run_on_one_device_logs_whatever_its_rank(train, monkeypatch, caplog):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setattr(logging.getLogger("bptorch"), "handlers", [caplog.handler])
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # as Lightning reads it from SLURM_PROCID
    train("run", "model.hidden=[3]")
    assert EventAccumulator("run/tensorboard").Reload().Scalars("score/validation_rmse")
    assert "a run of its own" in caplog.text and "trainer.devices=2" in caplog.text


@pytest.mark.parametrize(
    "words",
    [
        ["sweep=joblib", "hydra.launcher.n_jobs=2", "model.hidden=[1],[0],[8]"],
        pytest.param(
            ["-m", "hydra/launcher=submitit_local", "model.hidden=[1],[0],[8]"],
            marks=pytest.mark.skipif(os.name == "nt", reason="submitit needs POSIX signals"),
        ),
        ["sweep=optuna", "hydra.sweeper.n_trials=6", "model.hidden=choice(1,0,8)"],
    ],
    ids=["joblib", "submitit", "optuna"],
)
def test_a_sweep_survives_a_failed_run_and_ranks_by_validation(launch, words):
    printed = finished(launch("train", *words, *QUICK, "data.target=Y", "out=sweep"))
    jobs = json.loads(Path("sweep/sweep.json").read_bytes())
    best, *others = jobs
    assert f"Best on validation: {best['run']}" in printed and "at least 1" in others[-1]["remark"]
    metrics = json.loads(Path(best["run"], "metrics.json").read_bytes())
    assert metrics["start_hidden"] == [8]
    assert best["error"] == pytest.approx(metrics["validation"]["rmse"])
    for job in (job for job in jobs if job["error"]):
        events = EventAccumulator(str(Path(job["run"], "tensorboard"))).Reload()
        assert events.Scalars("score/validation_rmse")[0].value == pytest.approx(job["error"])
        assert events.PluginTagToContent("hparams")


def test_a_missing_plugin_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "hydra_plugins.hydra_optuna_sweeper", None)
    with pytest.raises(SystemExit, match=r'pip install -e "\.\[optuna\]"'):
        command("train", "sweep=optuna", "solver.rate=interval(0.01,0.1)")
