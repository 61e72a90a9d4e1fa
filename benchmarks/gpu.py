"""Millions of rows learnt a second on a GPU, beside all the CPU's cores and a plain torch loop.

python -m benchmarks.gpu [--seconds 3]
"""

import argparse

import torch

from benchmarks.public_tables import print_row
from benchmarks.timing import Job, our_rate, torch_rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="of each timing")
    seconds, cores = parser.parse_args().seconds, torch.get_num_threads()
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA GPU.")

    job = Job([8, 17, 1])
    print_row(
        f"8-17-1 on {torch.cuda.get_device_name()}: members",
        "fused",
        "torch",
        f"compiled, {cores} cores",
        header=True,
    )
    for members in (1, 8, 64, 512, 4_096, 16_384):
        choices = [job.settings(members, backend, accelerator="gpu") for backend in ("fused", "torch")]
        choices.append(job.settings(members, "compiled", cores))
        print_row(members, *(f"{our_rate(job, settings, seconds) / 1e6:,.3f}" for settings in choices))
    print()
    print_row("784-256-10: batch", "torch loop", "bptorch", header=True)
    for batch in (32, 256, 2_048):
        job = Job([784, 256, 10], 32_768, batch)
        rates = torch_rate(job, seconds, "cuda"), our_rate(job, job.settings(1, accelerator="gpu"), seconds)
        print_row(batch, *(f"{rate / 1e6:,.3f}" for rate in rates))


if __name__ == "__main__":
    main()
