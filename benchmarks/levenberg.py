"""Time to a training error: solver=lm beside PyPI's torch-levenberg-marquardt, from the same weights.

pip install -e ".[benchmarks]"; python -m benchmarks.levenberg DATA_FOLDER

Both train one network on all rows, without regularisation. The peer keeps its own defaults, and is timed in
float32 and in float64; the better counts. Our time is that of a whole fit, Lightning included.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
import torch_levenberg_marquardt as peer

from benchmarks.public_tables import print_row, table
from bptorch import MLP, BPRegressor
from bptorch.data.functions import FUNCTIONS

SEEDS, MOST_EPOCHS = 5, 300


def ours(x: np.ndarray, y: np.ndarray, hidden: list[int], goal: float, seed: int) -> float:
    model = BPRegressor(
        hidden, solver="lm", members=1, prune="none", patience=None, mse=goal, random_state=seed
    )
    model.set_params(max_epochs=MOST_EPOCHS, overrides={"solver.bayesian": False})
    started = time.perf_counter()
    reached = model.fit(x, y).record_.last.stop_reason == "goal"
    return time.perf_counter() - started if reached else math.inf


def theirs(
    x: np.ndarray, y: np.ndarray, hidden: list[int], goal: float, seed: int, dtype: torch.dtype
) -> float:
    layers: list[torch.nn.Module] = []
    for weight, bias in MLP([x.shape[1], *hidden, 1], seed=seed, dtype=torch.float64).member(0):
        linear = torch.nn.Linear(weight.shape[1], len(bias))
        linear.weight.data, linear.bias.data = (
            torch.tensor(weight, dtype=dtype),
            torch.tensor(bias, dtype=dtype),
        )
        layers += [linear, torch.nn.Tanh()]
    inputs, targets = torch.tensor(x, dtype=dtype), torch.tensor(y[:, None], dtype=dtype)
    started = time.perf_counter()
    module = peer.training.LevenbergMarquardtModule(torch.nn.Sequential(*layers[:-1]), peer.loss.MSELoss())
    for _ in range(MOST_EPOCHS):
        _, loss, gave_up, _ = module.training_step(inputs, targets)
        if loss <= goal:
            return time.perf_counter() - started
        if gave_up:
            break
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sinc = FUNCTIONS["sinc"]()
    grid = sinc.cells.iloc[sinc.rows("train")].to_numpy()
    cases = {
        "sinc": (grid[:, :2], grid[:, 2], [16, 12], 0.001),
        "concrete": (*table(parser.parse_args().folder, "concrete"), [17], 0.04),
    }
    print_row(
        f"median of {SEEDS} starts", "goal: MSE over the variance", "peer", "bptorch", "ratio", header=True
    )
    for name, (x, y, hidden, goal) in cases.items():
        job = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std(), hidden, goal
        times = [
            [theirs(*job, seed, torch.float32), theirs(*job, seed, torch.float64), ours(*job, seed)]
            for seed in [0, *range(SEEDS)]
        ]
        *peers, own = np.median(times[1:], axis=0)  # the first round only warms up
        print_row(
            f"{name}, {hidden}", goal, f"{min(peers):.2f} s", f"{own:.2f} s", f"{min(peers) / own:.1f}×"
        )


if __name__ == "__main__":
    main()
