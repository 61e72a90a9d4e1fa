"""Time to a training error: solver=lm beside PyPI's torch-levenberg-marquardt, from the same weights.

pip install -e ".[benchmarks]"; python -m benchmarks.levenberg DATA_FOLDER

Both train on all rows without regularisation, for at most 300 steps. The peer keeps its own defaults, and
trains several networks in turn. Our time is that of a whole fit, Lightning included.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
import torch_levenberg_marquardt as peer

from benchmarks.public_tables import print_row, table
from bptorch import MLP, BPRegressor
from bptorch.data.functions import FUNCTIONS
from bptorch.model.part import Layer

SEEDS = 5
MOST_EPOCHS = 300


def ours(x: np.ndarray, y: np.ndarray, hidden: list[int], goal: float, seed: int, members: int) -> float:
    model = BPRegressor(
        hidden, solver="lm", members=members, prune="none", patience=None, mse=goal, random_state=seed
    )
    model.set_params(max_epochs=MOST_EPOCHS, overrides={"solver.bayesian": False})
    started = time.perf_counter()
    model.fit(x, y)
    return time.perf_counter() - started


def theirs(x: np.ndarray, y: np.ndarray, start: list[Layer], goal: float, dtype: torch.dtype) -> float:
    layers: list[torch.nn.Module] = []
    for weight, bias in start:
        linear = torch.nn.Linear(weight.shape[1], len(bias))
        linear.weight.data, linear.bias.data = (torch.tensor(part, dtype=dtype) for part in (weight, bias))
        layers += [linear, torch.nn.Tanh()]
    inputs, targets = torch.tensor(x, dtype=dtype), torch.tensor(y[:, None], dtype=dtype)
    started = time.perf_counter()
    module = peer.training.LevenbergMarquardtModule(torch.nn.Sequential(*layers[:-1]), peer.loss.MSELoss())
    for _ in range(MOST_EPOCHS):
        _, loss, gave_up, _ = module.training_step(inputs, targets)
        if loss <= goal or gave_up:
            break
    return time.perf_counter() - started


def times(
    x: np.ndarray, y: np.ndarray, hidden: list[int], goal: float, seed: int, members: int
) -> list[float]:
    stack = MLP([x.shape[1], *hidden, 1], members=members, seed=seed, dtype=torch.float64)
    starts = list(map(stack.member, range(members)))
    peers = [
        sum(theirs(x, y, start, goal, dtype) for start in starts) for dtype in (torch.float32, torch.float64)
    ]
    return [*peers, ours(x, y, hidden, goal, seed, members)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sinc = FUNCTIONS["sinc"]()
    grid = sinc.cells.iloc[sinc.rows("train")].to_numpy()
    cases = {
        "sinc": (grid[:, :2], grid[:, 2], [16, 12], 0.001),
        "concrete": (*table(parser.parse_args().folder, "concrete"), [17], 0.04),
    }
    header = (
        "goal: MSE over variance",
        "networks",
        "peer, float32",
        "peer, float64",
        "bptorch",
        "times the better",
    )
    print_row(f"median of {SEEDS} seeds", *header, header=True)
    for name, (x, y, hidden, goal) in cases.items():
        job = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std(), hidden, goal
        times(*job, 0, 1)  # to warm up
        for members in (1, 8):
            seconds = np.median([times(*job, seed, members) for seed in range(SEEDS)], axis=0)
            cells = *(f"{median:.2f} s" for median in seconds), f"{min(seconds[:2]) / seconds[2]:.1f}×"
            print_row(f"{name}, {hidden}", goal, members, *cells)


if __name__ == "__main__":
    main()
