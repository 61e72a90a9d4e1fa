"""The time and memory of whole fits and commands, with a warm kernel cache. Needs Linux and an idle machine.

python -m benchmarks.whole_runs DATA_FOLDER SUITE_FOLDER
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor

from benchmarks.public_tables import print_row, table
from benchmarks.timing import Job
from bptorch import BPRegressor, train

TRAIN = str(Path(__file__).parents[1] / "scripts" / "train.py")


def seconds(work: Any, *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def command(*words: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of python with these arguments."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *words], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{words} failed")
        return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def write_rows(path: str, rows: str, inputs: str) -> None:
    x, y = Job([int(inputs), 41, 1], int(rows)).data()
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(path, index=False, float_format="%.5g")


def one_row() -> None:
    x, y = Job([30, 64, 1], 300).data()
    row = x[:1].astype(float)
    models = (
        BPRegressor(hidden=[64], members=1, prune="none").fit(x, y).model_,
        MLPRegressor(hidden_layer_sizes=(64,), activation="tanh", random_state=0).fit(x, y),
    )
    ours, peer = (1e3 * min(repeat(partial(model.predict, row), number=1_000)) for model in models)
    beside = f"`MLPRegressor`, {peer:.0f} µs"
    print_row("`Model.predict`, a row of 30-64-1", f"{ours:.0f} µs", beside, f"{ours / peer:.2f}", "")


def pruning(name: str, x: np.ndarray, y: np.ndarray) -> None:
    models = BPRegressor(), BPRegressor(prune="none")
    pruned, whole = np.median([[seconds(model.fit, x, y) for model in models] for _ in range(5)], axis=0)
    print_row(
        f"a fit on {name}", f"{pruned:.2f} s", f"`prune=none`, {whole:.2f} s", f"{pruned / whole:.2f}", ""
    )


def beside_import(name: str, work: Callable[[], tuple[float, float]], times: int) -> None:
    """``work`` gives its seconds and megabytes. It takes turns with the import, under the same load."""
    turns = [(*work(), command("-c", "import lightning")[0]) for _ in range(times)]
    ours, memory, importing = np.median(turns, axis=0)
    beside = f"`import lightning`, {importing:.1f} s"
    print_row(name, f"{ours:.1f} s", beside, f"{ours / importing:.2f}", f"{memory:,.0f} MB" if memory else "")


def small_tables(concrete: Path, slump: Path, folder: Path) -> None:
    pd.read_csv(slump).head(30).to_csv(folder / "30.csv", index=False)
    for name, words in {
        "30 rows of slump": [f"data.path={folder / '30.csv'}"],
        "slump, 103 rows": [f"data.path={slump}"],
        "iris, 150 rows": [],
        "concrete, `data.test_fraction=0.15`": [f"data.path={concrete}", "data.test_fraction=0.15"],
    }.items():
        command(TRAIN, *words)  # compiles
        beside_import(f"the command on {name}", partial(command, TRAIN, *words), 5)


def large_tables(folder: Path) -> None:
    # A child inherits its parent's peak memory, so another process makes the rows.
    code = "import sys, benchmarks.whole_runs as b; b.write_rows(*sys.argv[1:])"
    for rows, inputs in ((200, 2_000), (100_000, 20), (1_000_000, 20)):
        path = folder / f"{rows}.csv"
        subprocess.run([sys.executable, "-c", code, path, str(rows), str(inputs)], check=True)
        name = f"the command on {rows:,} rows of {inputs:,} inputs"
        beside_import(name, partial(command, TRAIN, f"data.path={path}"), 1)


def in_a_running_process(slump: Path) -> None:
    def work() -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder:
            return seconds(lambda: train(slump).save(folder)), 0

    work()  # imports what a run needs
    beside_import("`train` and `save` on slump, in a running process", work, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--small", action="store_true", help="only the runs on small tables")
    options = parser.parse_args()
    slump = (options.suite / "slump.csv").resolve()
    warnings.simplefilter("ignore")
    print_row("", "bptorch", "beside", "ratio", "peak memory", header=True)
    with tempfile.TemporaryDirectory() as folder:
        small_tables((options.folder / "concrete.csv").resolve(), slump, Path(folder))
        if not options.small:
            large_tables(Path(folder))
    in_a_running_process(slump)
    if options.small:
        return

    x, y = table(options.folder, "concrete")
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    models = BPRegressor(), MLPRegressor(max_iter=2000, tol=1e-6, n_iter_no_change=50, random_state=0)
    ours, peer = np.median([[seconds(model.fit, x, y) for model in models] for _ in range(3)], axis=0)
    print_row("a fit on concrete", f"{ours:.2f} s", f"`MLPRegressor`, {peer:.2f} s", f"{ours / peer:.2f}", "")
    pruning("concrete", x, y)
    pruning("30 of its rows", x[::35], y[::35])
    pruning("200 rows of 2,000 inputs", *Job([2_000, 41, 1], 200).data())
    one_row()


if __name__ == "__main__":
    main()
