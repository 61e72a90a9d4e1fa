"""A printed command line, pasted into a real shell, passes on the same words."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bptorch.shell import command_line, powershell_line, python_line

WORDS = [
    "out=my runs",
    r"data.path=C:\数据 1\a.xlsx",
    "data.target=产率(%)",
    "model.hidden=[16,12]",
    "data.drop=%PATH%",
    "data.group=$HOME `pwd` $(echo x)",
    "where=a>1 & b<2 | c^2; it's ‘so’",
]
AWKWARD = ['data.target=5" pipe', "out=my runs\\", r"a\"b", "50%\\"]  # Windows PowerShell 5 mangles these


@pytest.fixture
def echo(tmp_path, monkeypatch):
    """A script that prints its arguments."""
    monkeypatch.chdir(tmp_path)
    Path("my echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    return "my echo.py"


def test_the_system_s_shell_passes_each_word_on(echo, monkeypatch):
    monkeypatch.setenv("PROMPT", "$P$G")
    monkeypatch.delenv("MSYSTEM", raising=False)
    printed = subprocess.check_output(python_line(echo, *WORDS, *AWKWARD), shell=True)
    assert json.loads(printed) == WORDS + AWKWARD


@pytest.mark.slow
def test_powershell_passes_each_word_on(echo):
    if not (shell := shutil.which("pwsh")):
        pytest.skip("PowerShell is not installed")
    line = powershell_line([sys.executable, echo, *WORDS])
    assert json.loads(subprocess.check_output([shell, "-NoProfile", "-Command", line])) == WORDS


def test_powershell_gets_its_call_operator_and_expands_nothing():
    line = powershell_line([r"C:\my env\python", "a=[1,2]", "b=$x's"])
    assert line == r"""& "C:\my env\python" "a=[1,2]" 'b=$x''s'"""


def test_python_is_named_as_briefly_as_it_can_be_found(monkeypatch, tmp_path):
    python = tmp_path / "env" / "bin" / ("python.exe" if os.name == "nt" else "python")
    python.parent.mkdir(parents=True)
    python.touch(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setenv("PATH", "")
    assert str(python.with_name("python")) in command_line("train")
    monkeypatch.chdir(tmp_path)
    assert command_line("train", ["resume=run"]) == f"{Path('env/bin/python')} train.py resume=run"
    monkeypatch.setenv("PATH", str(python.parent))
    assert command_line("predict") == "python scripts/predict.py"
    monkeypatch.setattr(sys, "argv", [str(python.with_name("bptorch-train"))])
    assert command_line("train") == str(Path("env/bin/bptorch-train"))
