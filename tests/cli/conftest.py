import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def here(tmp_path, monkeypatch, wavy):
    """A working folder that holds only table.csv."""
    monkeypatch.chdir(tmp_path)
    x, y = wavy()
    x.assign(y=y.y).to_csv("table.csv", index=False)
    return tmp_path


@pytest.fixture
def command(here, monkeypatch, capsys):
    """Runs a command in this process, and returns what it printed."""

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [f"scripts/{name}.py", *words])
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting of it is undone
        capsys.readouterr()
        import_module(f"bptorch.cli.{name}").main()
        printed = capsys.readouterr()
        assert printed.err == ""
        return printed.out

    return run


@pytest.fixture
def train(command):
    """A quick run on table.csv, into the folder ``out``. Returns its metrics."""

    def run(out, *words):
        quick = ["data.test_fraction=0.15", "report.page=false", "stop.patience=20"]
        command("train", "data.path=table.csv", *quick, f"out={out}", *words)
        return json.loads(Path(out, "metrics.json").read_bytes())

    return run


@pytest.fixture
def launch(here):
    """Starts a script as a user does. Any process that is left at the end is killed."""
    started = []

    def start(name, *words, python=(), **variables):
        arguments = [sys.executable, *python, ROOT / "scripts" / f"{name}.py", *words]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        paths = filter(None, [str(ROOT / "tests/cli/plain_install"), os.environ.get("PYTHONPATH")])
        variables["PYTHONPATH"] = os.pathsep.join(paths)
        started.append(subprocess.Popen(arguments, env=os.environ | variables, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
