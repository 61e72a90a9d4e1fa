"""The commands as a Windows user types them into cmd.exe, with no environment activated."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")]

ROOT = Path(__file__).parents[2]
TRAIN = f'"{sys.executable}" scripts/train.py'
BRIEF = "stop.max_epochs=5 data.test_fraction=0.2"


@pytest.fixture
def typed(tmp_path, monkeypatch, wavy):
    """Gives a line's exit status and its output, in a folder with the scripts and a workbook."""
    shutil.copytree(ROOT / "scripts", tmp_path / "我的 实验" / "scripts")
    monkeypatch.chdir(tmp_path / "我的 实验")
    monkeypatch.setenv("PROMPT", "$P$G")
    monkeypatch.setenv("PATH", os.path.expandvars(r"%SystemRoot%\system32"))
    x, y = wavy(60)
    x.assign(**{"强度 (%)": y.y}).to_excel("数据 1.xlsx", index=False)

    def run(line, **variables):
        encoding = variables.get("PYTHONIOENCODING", "locale")
        done = subprocess.run(
            line, shell=True, capture_output=True, encoding=encoding, env=os.environ | variables
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def test_the_readme_s_commands_with_chinese_names_and_spaces(typed):
    names = {
        "concrete.xlsx": "数据 1.xlsx",
        "new.xlsx": "数据 1.xlsx",
        "strength": "强度 (%)",
        "RUN": "结果 1",
    }
    lines = re.findall(r"^    python (scripts/\w+\.py) (.*)", (ROOT / "README.md").read_text("utf-8"), re.M)
    for script, rest in lines[:3]:
        words = [re.sub("|".join(names), lambda match: names[match[0]], word) for word in rest.split()]
        words += [*BRIEF.split(), "out=结果 1"] if "train" in script else []
        status, printed = typed(f'"{sys.executable}" {script} ' + " ".join(f'"{word}"' for word in words))
        assert status == 0, printed
    assert "强度 (%)" in Path("结果 1/report.html").read_text("utf-8") and len(pd.read_csv("best.csv")) > 0
    assert pd.read_csv("predicted.csv")["predicted_强度 (%)"].notna().all()


def test_the_printed_commands_work_when_pasted(typed):
    Path("scripts/press.py").write_text(
        "import os, signal, lightning\n"
        "class CtrlC(lightning.Callback):\n"
        "    def on_train_batch_end(self, trainer, *_):\n"
        "        if trainer.global_step == 2 and 'PRESS' in os.environ:\n"
        "            signal.raise_signal(signal.SIGINT)\n"
    )
    words = f'"data.path=数据 1.xlsx" "out=结果 1" {BRIEF} trainer.epochs_per_step=1 report.page=false'
    console = {"PYTHONIOENCODING": "utf-8"}  # a console shows every letter, unlike a pipe
    status, printed = typed(f"{TRAIN} {words} callbacks.press._target_=press.CtrlC", PRESS="1", **console)
    assert status == 130, printed
    status, printed = typed(printed.splitlines()[-1].strip(), **console)
    assert status == 0 and Path("结果 1/checkpoints/finished").exists(), printed
    status, printed = typed(
        printed.splitlines()[-1].removeprefix("Curves:").strip() + " --inspect", **console
    )
    assert status == 0 and "error/train" in printed, printed


def test_a_workbook_that_is_open_elsewhere_is_to_be_closed(typed):
    import _winapi

    from bptorch.errors import InputError
    from bptorch.tables.reading import read_table
    from bptorch.tables.writing import write_table

    path = Path("数据 1.xlsx")
    content = path.read_bytes()
    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        for work in (read_table, lambda path: write_table(path, pd.DataFrame({"a": [1]}))):
            with pytest.raises(InputError, match="open in Excel or another program, close it"):
                work(path)
    finally:
        _winapi.CloseHandle(handle)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (r'"out=my runs\" seed=1', 'Leave that backslash out: "out=my runs"'),
        (r'seed=1 "out=my runs\"', 'Leave that backslash out: "out=my runs"'),
        ("trainer.devices=2", "cannot share a run on Windows"),
    ],
)
def test_what_windows_cannot_do_is_refused(typed, words, message):
    status, printed = typed(f"{TRAIN} {words}")
    assert status == 1 and message in printed and not list(Path().glob("*runs*"))
