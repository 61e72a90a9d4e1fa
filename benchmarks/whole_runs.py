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
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from sklearn.neural_network import MLPRegressor

from benchmarks.public_tables import print_row, table
from benchmarks.timing import Job
from bptorch import BPRegressor
from bptorch.training.ensemble import Ensemble
from bptorch.training.training_set import TrainingSet

TRAIN = str(Path(__file__).parents[1] / "scripts" / "train.py")
PLAIN = "model.blend=false"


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


def write_rows(path: str, rows: str) -> None:
    x, y = Job([20, 41, 1], int(rows)).data()
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(path, index=False, float_format="%.5g")


def epoch_seconds(rows: int) -> float:
    job = Job([20, 41, 1], rows)
    settings = job.settings(8, threads=2)
    training_set: TrainingSet = job.training_set(settings)
    solver = Ensemble(training_set, settings).solver
    return median(seconds(solver.run, 1) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    x, y = table(parser.parse_args().folder, "concrete")
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    warnings.simplefilter("ignore")

    print_row("", "bptorch", "beside", "ratio", header=True)
    plain = BPRegressor(overrides={"model.blend": False})
    models = plain, MLPRegressor(max_iter=2000, tol=1e-6, n_iter_no_change=50, random_state=0)
    own, other = map(
        median, zip(*([seconds(model.fit, x, y) for model in models] for _ in range(3)), strict=True)
    )
    print_row("a fit on concrete", f"{own:.2f} s", f"`MLPRegressor`, {other:.2f} s", f"{own / other:.2f}")
    rounds = ([command(TRAIN, PLAIN)[0], command("-c", "import lightning")[0]] for _ in range(3))
    own, other = map(median, zip(*rounds, strict=True))
    print_row(
        "`python scripts/train.py`",
        f"{own:.1f} s",
        f"`import lightning`, {other:.1f} s",
        f"{own / other:.2f}",
    )

    print()
    print_row("a run on", "an epoch of 8 members", "the whole command", "peak memory", header=True)
    runs = {}
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            # A child inherits its parent's peak memory, so another process makes the rows.
            path, code = (
                str(Path(folder, "rows.csv")),
                "import sys, benchmarks.whole_runs as b; b.write_rows(*sys.argv[1:])",
            )
            subprocess.run([sys.executable, "-c", code, path, str(rows)], check=True)
            runs[rows] = command(TRAIN, PLAIN, f"data.path={path}")
    for rows, (took, memory) in runs.items():
        print_row(
            f"{rows:,} rows of 20 inputs",
            f"{epoch_seconds(rows):.3f} s",
            f"{took:.0f} s",
            f"{memory:,.0f} MB",
        )


if __name__ == "__main__":
    main()
