"""Training on a GPU, beside all the CPU's cores and a plain torch loop.

python -m benchmarks.gpu [--seconds 2] [--rows 1000000]
"""

import argparse
import time

import numpy as np
import torch

from benchmarks.public_tables import print_row
from benchmarks.timing import Job, our_rate, torch_rate
from bptorch import BPRegressor

_TEST_ROWS = 10_000


def members(seconds: float) -> None:
    job = Job([8, 17, 1])
    cores = torch.get_num_threads()
    title = "8-17-1 row by row, millions of rows a second: members"
    print_row(title, "fused", f"compiled, {cores} cores", "times the CPU", header=True)
    for count in (1, 8, 64, 512, 4_096, 16_384):
        choices = job.settings(count, "fused", accelerator="gpu"), job.settings(count, "compiled", cores)
        gpu, cpu = (our_rate(job, settings, seconds) / 1e6 for settings in choices)
        print_row(count, f"{gpu:,.1f}", f"{cpu:,.1f}", f"{gpu / cpu:.2f}×")


def batches(seconds: float) -> None:
    print_row("784-256-10, millions of rows a second: batch", "torch loop", "bptorch", header=True)
    for batch in (32, 256, 2_048):
        job = Job([784, 256, 10], 32_768, batch)
        rates = torch_rate(job, seconds, "cuda"), our_rate(job, job.settings(1, accelerator="gpu"), seconds)
        print_row(batch, *(f"{rate / 1e6:,.3f}" for rate in rates))


def default_fit(rows: int) -> None:
    x, y = Job([20, 41, 1], rows + _TEST_ROWS).data()
    print_row(f"a default fit on {rows:,} rows of 20 inputs", "seconds", "test RMSE", header=True)
    for accelerator in ("cpu", "gpu"):
        model = BPRegressor(overrides={"trainer.accelerator": accelerator})
        BPRegressor(max_epochs=1, overrides=model.overrides).fit(x[:200], y[:200])  # compiles the kernels
        started = time.perf_counter()
        model.fit(x[:rows], y[:rows])
        seconds = time.perf_counter() - started
        error = np.square(model.predict(x[rows:]) - y[rows:]).mean()
        print_row(accelerator, f"{seconds:.1f}", f"{error**0.5:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0, help="of each timing")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the default fit")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA GPU.")
    for part, size in (
        (members, arguments.seconds),
        (batches, arguments.seconds),
        (default_fit, arguments.rows),
    ):
        print(f"\nOn {torch.cuda.get_device_name()}\n")
        part(size)


if __name__ == "__main__":
    main()
