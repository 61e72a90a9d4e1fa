"""The time and memory of whole fits and commands, with a warm kernel cache. Needs Linux and an idle machine.

python -m benchmarks.whole_runs DATA_FOLDER
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor

from benchmarks.public_tables import print_row, table
from benchmarks.timing import Job
from bptorch import BPRegressor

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
    ours = BPRegressor(hidden=[64], members=1, prune="none").fit(x, y).model_
    peer, row = (
        MLPRegressor(hidden_layer_sizes=(64,), activation="tanh", random_state=0).fit(x, y),
        x[:1].astype(float),
    )
    own, other = (1e3 * min(repeat(partial(one.predict, row), number=1_000)) for one in (ours, peer))
    print_row(
        "`Model.predict`, a row of 30-64-1",
        f"{own:.0f} µs",
        f"`MLPRegressor`, {other:.0f} µs",
        f"{own / other:.2f}",
        "",
    )


def pruning(name: str, x: np.ndarray, y: np.ndarray) -> None:
    models = BPRegressor(), BPRegressor(prune="none")
    own, other = np.median([[seconds(model.fit, x, y) for model in models] for _ in range(5)], axis=0)
    print_row(f"a fit on {name}", f"{own:.2f} s", f"`prune=none`, {other:.2f} s", f"{own / other:.2f}", "")


def commands(concrete: Path, folder: str) -> None:
    def made(rows: int, inputs: int) -> tuple[str, list[str], int]:
        # A child inherits its parent's peak memory, so another process makes the rows.
        path, code = (
            f"{folder}/{rows}.csv",
            "import sys, benchmarks.whole_runs as b; b.write_rows(*sys.argv[1:])",
        )
        subprocess.run([sys.executable, "-c", code, path, str(rows), str(inputs)], check=True)
        return f"{rows:,} rows of {inputs:,} inputs", [f"data.path={path}"], 1

    runs = [("iris, cross-validated", [], 3), ("concrete", [f"data.path={concrete.resolve()}"], 3)]
    for name, words, times in (*runs, made(200, 2_000), made(100_000, 20), made(1_000_000, 20)):
        rounds = [(*command(TRAIN, *words), command("-c", "import lightning")[0]) for _ in range(times)]
        own, memory, other = np.median(rounds, axis=0)
        beside = f"`import lightning`, {other:.1f} s"
        print_row(f"the command on {name}", f"{own:.1f} s", beside, f"{own / other:.1f}", f"{memory:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = parser.parse_args().folder
    warnings.simplefilter("ignore")
    print_row("", "bptorch", "beside", "ratio", "peak memory", header=True)
    with tempfile.TemporaryDirectory() as folder:
        commands(data / "concrete.csv", folder)

    x, y = table(data, "concrete")
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    models = BPRegressor(), MLPRegressor(max_iter=2000, tol=1e-6, n_iter_no_change=50, random_state=0)
    own, other = np.median([[seconds(model.fit, x, y) for model in models] for _ in range(3)], axis=0)
    print_row("a fit on concrete", f"{own:.2f} s", f"`MLPRegressor`, {other:.2f} s", f"{own / other:.2f}", "")
    pruning("concrete", x, y)
    pruning("30 of its rows", x[::35], y[::35])
    pruning("200 rows of 2,000 inputs", *Job([2_000, 41, 1], 200).data())
    one_row()


if __name__ == "__main__":
    main()
