"""``train`` gives what the command gives."""

import json
from html import unescape
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import bptorch
from bptorch.errors import InputError

pytestmark = pytest.mark.slow


def test_the_function_and_the_command_agree(here, command):
    command(
        "train",
        "data.path=table.csv",
        "data.target=y",
        "model.hidden=[4]",
        "solver=lm",
        "data.test_fraction=0.2",
        "seed=3",
        "out=RUN",
    )
    overrides = {"model.hidden": [4], "solver": "lm", "data.test_fraction": 0.2}
    before = set(here.rglob("*"))
    run = bptorch.train("table.csv", target="y", seed=3, overrides=overrides)
    assert run.plots["predicted_actual"]._repr_png_().startswith(b"\x89PNG")
    assert "<h2>Scores</h2>" in unescape(run._repr_html_()) and "Contour map" in run.profiler._repr_html_()
    assert set(here.rglob("*")) == before and run.metrics == json.loads(Path("RUN/metrics.json").read_bytes())
    run.save("saved")
    for name in (
        "model.safetensors",
        "predictions.csv",
        "profiler.html",
        "plots/residuals.csv",
        "plots/error.png",
    ):
        assert Path("saved", name).read_bytes() == Path("RUN", name).read_bytes()
    assert list(Path("saved/tensorboard").glob("events*")) and repr(run).startswith("On 24 test rows")
    with pytest.raises(InputError, match="never overwrites"):
        run.save("RUN")


def test_a_data_frame_gives_a_model_whose_repr_is_short(here):
    overrides = {"stop.max_epochs": 3, "data.test_fraction": 0.2}
    run = bptorch.train(pd.read_csv("table.csv"), "a", drop=["b"], overrides=overrides)
    assert repr(run.model).startswith("Model of a\n  2 inputs: c, y\n") and len(run.predictions) == 120
    assert len(repr([run.model, run.model.parts, run.record])) < 1_000
    with pytest.raises(InputError, match=r"Did you mean data\.group"):
        bptorch.train("iris", overrides={"data.groups": "a"})


def test_the_manual_s_notebook_runs(here):
    notebook = json.loads((Path(__file__).parents[2] / "docs/notebook.ipynb").read_bytes())
    install, *cells = ("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    names = {}
    for cell in cells:
        exec(cell, names)
    assert install.startswith("%pip install") and len(names["best"]) > 1
    assert all("<iframe" in page._repr_html_() for page in (names["run"], names["run"].profiler))
    assert {"report.html", "model.safetensors"} <= set(ZipFile("results.zip").namelist())
