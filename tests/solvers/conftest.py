import numpy as np
import pytest
import torch

from bptorch import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import NO_FOLD, Objective
from bptorch.solvers.progress import Progress, StopRule


@pytest.fixture(scope="session")
def job():
    """A solver on a few random rows. Equal arguments give equal jobs.

    ``uneven`` rows have weights, and targets that were not measured.
    """

    def make(
        kind,
        sizes=(3, 4, 2),
        activation="tanh",
        output="linear",
        *,
        members=4,
        rows=9,
        folds=3,
        dtype=torch.float64,
        device="cpu",
        patience=10**9,
        goal=-1.0,
        threads=1,
        uneven=False,
        pooled=False,
        **options,
    ):
        rng = np.random.default_rng(0)
        x, t = rng.normal(size=(rows, sizes[0])), rng.uniform(0.1, 0.9, (rows, sizes[-1]))
        if output == "softmax":
            t = np.eye(sizes[-1])[t.argmax(axis=1)]
        elif uneven:
            t[1::3, 0] = np.nan
        network = MLP(sizes, activation, output, members=members, init="uniform", dtype=dtype)
        numbers = torch.arange(members)
        objective = Objective(
            *(torch.tensor(part, dtype=dtype) for part in (x, t, np.ones(sizes[-1]))),
            torch.arange(rows) % max(folds, 1),
            numbers % folds if folds else torch.full_like(numbers, NO_FOLD),
            numbers,
            members,
            torch.tensor(rng.uniform(0.2, 2, rows) if uneven else np.ones(rows), dtype=dtype),
        )
        settings = Hyperparameters.of(SolverSettings(**options))
        rule = StopRule(10**6, True, 0.01, 0.0, settings.average)
        progress = Progress(network, objective, rule, patience, torch.full((members,), goal))
        progress.pooled = pooled
        return kind(network.to(device), objective.to(device), progress.to(device), settings, 5, threads)

    return make
