import json
from pathlib import Path

import numpy as np
import pytest

from bptorch.cli.overrides import composed, settings_of
from bptorch.data.dataset import Dataset
from bptorch.fitting.fit import fit
from bptorch.loading.dataset import load_dataset
from bptorch.settings import PLAIN, flattened

pytestmark = pytest.mark.slow


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_bytes())


@pytest.mark.parametrize(("name", "most_error"), [("xor", 0.1), ("ripple", 0.02**0.5)])
def test_twenty_seeds_reach_the_goal(name, most_error):
    settings = settings_of(composed("train", [f"experiment={name}"]))
    data = load_dataset(settings.data, 0)
    x, y = (frame.iloc[data.rows("train")] for frame in (data.inputs, data.targets))
    for settings.seed in range(20):
        fitted = fit(Dataset.of(x, y, "regression"), settings)
        assert fitted.last.stop_reason == "goal"
        assert np.abs(fitted.model.values(x) - y).max().item() < most_error


@pytest.mark.parametrize("name", ["classic", "xor", "ripple", "sine", "abs_sine", "sinc"])
def test_no_default_changes_an_experiment(name):
    settings = settings_of(composed("train", [f"experiment={name}"]))
    left = {key.rpartition(".")[2] for key, value in flattened(settings).items() if value == "auto"}
    assert not left & set(PLAIN) and not settings.model.blend and settings.prune.name == "none"


def test_sine_draws_its_fit_at_each_goal(command):
    command("train", "experiment=sine", "out=run")
    snapshots = metrics()["snapshots"]
    assert [snapshot["goal"] for snapshot in snapshots] == [None, 1, 0.1, 0.01, 0.001]
    assert sorted(epochs := [snapshot["epoch"] for snapshot in snapshots]) == epochs
    assert len(list(Path("run/plots").glob("fit*"))) >= 5
    assert metrics()["train"]["sse"] <= 0.001


@pytest.mark.parametrize(
    ("name", "split", "score", "most"), [("abs_sine", "train", "sse", 0.001), ("sinc", "test", "rmse", 0.02)]
)
def test_the_other_functions(command, name, split, score, most):
    command("train", f"experiment={name}", "report.page=false", "out=run")
    assert metrics()[split][score] <= most


def test_classic_prints_its_weights(command):
    printed = command(
        "train", "experiment=classic", "data=iris", "stop.max_epochs=300", "report.page=false", "out=run"
    )
    assert "sigmoid(" in printed
    assert metrics()["hidden"] == [[9]] and metrics()["test"]["accuracy"] > 0.85


def test_depth_compares_its_runs(command):
    command(
        "train", "experiment=depth", "compare.experiments=[sine,abs_sine]", "stop.max_epochs=50", "out=run"
    )
    assert [(run["data"], len(run["hidden"])) for run in metrics()["runs"]] == [
        (name, depth) for name in ("sine", "abs_sine") for depth in (1, 2, 3)
    ]
    assert Path("run/plots/depth.png").stat().st_size > 10_000
