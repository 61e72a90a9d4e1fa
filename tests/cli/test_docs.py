"""The manual's commands and code run, and its tables match the program."""

import pkgutil
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import savemat

from bptorch import load
from bptorch.cli.config import TrainConfig
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.cli.train import HELP
from bptorch.settings import flattened

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMAND = re.compile(r"^ +python scripts/(\w+)\.py(.*?)(?: {2,}.*)?$", re.M)
TEXTS = {name: text for name, text in (PAGES | {"--help": HELP}).items() if COMMAND.search(text)}
BRIEF = ["stop.max_epochs=3", "report.page=false", "report.rivals=false"]
ONE_FIT = "data.test_fraction=0.2"  # cross-validation would make eleven fits


@pytest.fixture
def tables(here, make_network):
    """The files that the manual names."""
    names = ["a", "b", "c", "d", "e", "operator", "f", "产率(%)", "sales", "yield", "strength"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
    frame.to_csv("sales.csv", index=False)
    frame.to_excel("new.xlsx", index=False)
    savemat("data.mat", {"x": make_network.x, "t": make_network.x[:1] ** 2})
    net = make_network("tansig", "purelin", scaled=False)[0]
    net["LW"][1, 0], net["b"][1, 0] = net["LW"][1, 0][:1], net["b"][1, 0][:1]
    savemat("net.mat", {"net": net})
    for name in ("concrete", "runs", "数据"):
        shutil.copy("new.xlsx", f"{name}.xlsx")


@pytest.mark.parametrize("page", TEXTS)
def test_commands_run(page, tables, command, launch):
    if "RUN" in str(commands := COMMAND.findall(TEXTS[page])):
        command("train", "data.path=new.xlsx", *BRIEF, ONE_FIT, "out=RUN")
    for script, rest in commands:
        if sys.platform == "win32" and "trainer.devices=" in rest:
            continue
        words = shlex.split(rest)
        if script == "train" and not any(word.startswith(("resume=", "--cfg")) for word in words):
            words += BRIEF
            if not re.search("experiment=|data.lags|cross_validate|start=", rest):
                words.append(ONE_FIT)
        if any(word.startswith(("sweep=", "trainer.devices=")) for word in words):  # these start processes
            process = launch(script, *words)
            printed, errors = process.communicate()
            assert process.returncode == 0, errors
        else:
            printed = command(script, *words)
        assert re.search(
            "Results in|Wrote|These are predictions|Best on validation|nothing to resume|momentum: ", printed
        ), words


def test_python_examples_run(tables):
    blocks = re.findall(r"```python\n(.*?)```", PAGES["python.md"], re.S)
    notebook, watched, first, second = ({} for _ in blocks)
    for block, names in zip(blocks, (notebook, watched, first, second), strict=True):
        exec(block, names)
    assert len(notebook["best"]) == 5 and Path("results/plots/residuals.pdf").exists()
    assert f"# {watched['events'][-1]}" in blocks[1]
    assert first["regressor"].score(first["X_new"], first["y_new"]) > 0.2
    assert second["errors"]().max() < 0.01


def test_lightning_examples_run(tables):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGES["lightning.md"], re.S):
        exec(block, names)
    assert names["values"].shape == (60, 1) and np.mean(load("model.safetensors").hidden) < 30
    assert names["loaded"].to_model().to_bytes() == load("model.safetensors").to_bytes()
    assert names["annealed"].optimizers().param_groups[0]["lr"] < 1e-6


def test_commands_are_quoted_for_every_shell():
    for text in TEXTS.values():
        for _, rest in COMMAND.findall(text):
            assert re.fullmatch(r"[\w ./=-]*", re.sub(r'"[^"$`!]*"', "", rest)), rest


def test_export_examples_run(command, monkeypatch, here):
    rng = np.random.default_rng(0)
    columns = {"catalyst": rng.choice(["nickel", "iron"], 40)} | {
        name: rng.uniform(9, 70, 40) for name in ("heat", "time", "y")
    }
    (frame := pd.DataFrame(columns)).to_csv("table.csv", index=False)
    command("train", "data.path=table.csv", *BRIEF, ONE_FIT, "out=RUN")
    for format in ("numpy", "onnx"):
        command("export", "model=RUN", f"format={format}")
    monkeypatch.syspath_prepend(here)
    names = {"data_frame": frame}
    for block in re.findall(r"```python\n(.*?)```", PAGES["export.md"], re.S):
        exec(block, names)
    assert names["answer"].item() == pytest.approx(
        sys.modules.pop("model").predict([["nickel", 63.8, None]]).item()
    )


def test_the_table_of_settings_is_whole_and_right():
    rows = dict(re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", PAGES["configuration.md"], re.M))
    defaults = {
        key: value
        for key, value in flattened(TrainConfig()).items()
        if not re.match(r"data\.|\w+\.name|callbacks|logger", key)
    }
    assert {key: yaml.safe_load(value) for key, value in rows.items()} == defaults


def test_overrides_in_the_text_are_accepted():
    found = {
        words
        for text in PAGES.values()
        for words in re.findall(r"`((?:model|solver|stop|prune|trainer)[.\w]*=[^`]+)`", text)
    }
    assert len(found) > 20
    for words in found:
        settings_of(composed("train", for_hydra(words.split(), TrainConfig)))


def test_links_and_names_of_code_exist():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert ((ROOT if name == "README.md" else ROOT / "docs") / target).exists(), target
    rows = re.findall(r"\| `([\w.]+)` \| ?`?([\w.]*)`? \|$", PAGES["experiments.md"], re.M)
    assert len(rows) == 10
    for name, kernel in rows:
        pkgutil.resolve_name(f"bptorch.{name}")
        pkgutil.resolve_name(f"bptorch.solvers.backprop.numba.{kernel}".rstrip("."))
