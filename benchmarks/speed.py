"""Training speed on one core, beside FANN, scikit-learn and a plain torch loop. Run it on an idle machine.

python -m benchmarks.speed [--parts rows blend batches threads] [--seconds 2]
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.fann import fann_rate
from benchmarks.public_tables import print_row
from benchmarks.timing import Job, our_rate, sklearn_rate, torch_rate
from bptorch.settings import FitSettings
from bptorch.solvers.backprop.compiling import compiled
from bptorch.solvers.backprop.numba import backend
from bptorch.solvers.backprop.numba.layout import aligned, register_bits
from bptorch.solvers.backprop.numba.vectors import Lanes, Vec, fma, vectors

_REPEATS = 3
_NETWORKS = ([2, 2, 1], [8, 17, 1], [64, 129, 1], [8, 16, 12, 1], [16, 33, 10])
_BLENDED = (
    [6, 32, 16, 16, 1],
    [72, 48, 24, 1],
    [72, 48, 24, 24, 1],
    [250, 32, 16, 16, 2],
    [14, 60, 60, 60, 30],
)
_BATCHED = (
    Job([8, 17, 1], 1_000, 32),
    Job([8, 17, 1], 1_000, 1_000),
    Job([64, 129, 1], 4_000, 32),
    Job([64, 129, 1], 4_000, 4_000),
    Job([784, 256, 10], 4_000, 32),
    Job([784, 256, 10], 4_000, 256),
    Job([784, 256, 10], 4_000, 4_000),
)


def _multiply_add(zero: Vec, memory: np.ndarray, turns: int) -> None:
    """Twelve independent chains of fused multiply-adds, all in registers."""
    v = vectors(memory, zero)
    a, b, c, d, e, f, g, h, i, j, k, m, x = (
        v[0],
        v[1],
        v[2],
        v[3],
        v[4],
        v[5],
        v[6],
        v[7],
        v[8],
        v[9],
        v[10],
        v[11],
        v[12],
    )
    for _ in range(turns):
        a, b, c, d, e, f = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d), fma(x, x, e), fma(x, x, f)
        g, h, i, j, k, m = fma(x, x, g), fma(x, x, h), fma(x, x, i), fma(x, x, j), fma(x, x, k), fma(x, x, m)
    v[0] = a + b + c + d + e + f + g + h + i + j + k + m


def arithmetic_peak() -> float:
    """The float32 operations a second that one core was seen to reach."""
    lanes = Lanes(32, register_bits() // 32, 1)
    turns = 50_000_000
    kernel = compiled(_multiply_add, repr(lanes))
    memory = aligned((13, lanes.length), np.dtype(np.float32))
    times = []
    for _ in range(_REPEATS + 1):
        started = time.perf_counter()
        kernel(lanes, memory, turns)
        times.append(time.perf_counter() - started)
    return 2 * 12 * lanes.length * turns / min(times)


def operations(sizes: list[int], batch: int = 1) -> float:
    """Floating-point operations per row.

    Each weight takes 2 for the forward pass, 2 for δ·O, and 2 per batch for ΔW. After the first layer, it
    takes 2 more for δ.
    """
    layers = enumerate(pairwise(sizes))
    return sum((inputs + 1) * nodes * ((6 if depth else 4) + 2 / batch) for depth, (inputs, nodes) in layers)


def _medians(*measurements: Callable[[], float]) -> list[Any]:
    """The median of each measurement. They take turns, so that a slow period affects all equally."""
    rounds = [[measure() for measure in measurements] for _ in range(_REPEATS)]
    return [median(column) for column in zip(*rounds, strict=True)]


def _short_rate(job: Job, settings: FitSettings, seconds: float) -> float:
    """The rate of the general kernel. Only a long run gains from compiling a specialised one."""
    with patch.object(backend, "TAILORED_WORK", math.inf):
        return our_rate(job, settings, seconds)


def rows(seconds: float) -> None:
    peak = arithmetic_peak()
    counts = (1, 8, 64)
    print(
        "Per-row updates: ns a row, times FANN's rate, "
        f"and fraction of the peak of {peak / 1e9:.0f} GFLOP/s\n"
    )
    print_row(
        "network",
        "torch loop",
        "scikit-learn",
        "FANN",
        *(f"members: {count}" for count in counts),
        header=True,
    )
    for sizes in _NETWORKS:
        job = Job(sizes)
        x, y = job.data()
        t = np.eye(sizes[-1])[y] if sizes[-1] > 1 else y[:, None]
        ours = [
            partial(rate, job, job.settings(count), seconds)
            for rate in (_short_rate, our_rate)
            for count in counts
        ]
        fann, *rates = _medians(partial(fann_rate, sizes, x, t, seconds / 2), *ours)
        peers = [f"{1e9 / rate:,.0f}" for rate in (torch_rate(job, 0.5), sklearn_rate(job, 0.5), fann)]
        cells = [
            f"{1e9 / rate:,.1f}, **{rate / fann:.1f}×**, {rate * operations(sizes) / peak:.0%}"
            for rate in rates
        ]
        print_row(f"{job.name}, short runs", *peers, *cells[: len(counts)])
        print_row(f"{job.name}, long runs", *[""] * len(peers), *cells[len(counts) :])


def blend(seconds: float) -> None:
    peak = arithmetic_peak()
    print(f"The default's shapes, 8 members in batches of 16. The peak is {peak / 1e9:.0f} GFLOP/s\n")
    print_row("network", "ns a row and member", "fraction of the peak", header=True)
    for job in (Job(sizes, batch=16) for sizes in _BLENDED):
        (rate,) = _medians(partial(our_rate, job, job.settings(8), seconds))
        print_row(job.name, f"{1e9 / rate:,.0f}", f"{rate * operations(job.sizes, job.batch) / peak:.0%}")


def batches(seconds: float) -> None:
    print("One network in batches: ns a row\n")
    print_row(
        "network", "batch", "torch loop", "scikit-learn", "bptorch", "times the better peer", header=True
    )
    for job in _BATCHED:
        peers = partial(torch_rate, job, seconds / 2), partial(sklearn_rate, job, seconds / 2)
        rates = _medians(*peers, partial(our_rate, job, job.settings(1), seconds))
        batch = "full" if job.batch == job.rows else job.batch
        print_row(
            job.name, batch, *(f"{1e9 / rate:,.0f}" for rate in rates), f"{rates[2] / max(rates[:2]):.2f}×"
        )


def threads(seconds: float) -> None:
    print_row("network, 64 members", "two cores against one", header=True)
    for job in map(Job, _NETWORKS[:3]):
        one_core, two_cores = _medians(
            *(partial(our_rate, job, job.settings(64, threads=count), seconds) for count in (1, 2))
        )
        print_row(job.name, f"{two_cores / one_core:.2f}×")


def main() -> None:
    parts = {part.__name__: part for part in (rows, blend, batches, threads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--seconds", type=float, default=2.0, help="of each timing")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.seconds)
        print()


if __name__ == "__main__":
    main()
