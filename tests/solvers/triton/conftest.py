"""Small jobs for the fused kernel: on a GPU if there is one, and otherwise in Triton's interpreter."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytest
import torch

from bptorch.nn.mlp import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import NO_FOLD, Objective
from bptorch.solvers.progress import Progress, StopRule

if not torch.cuda.is_available() and os.environ.get("TRITON_INTERPRET") != "1":
    os.environ["TRITON_INTERPRET"] = "1"
    # Triton reads the variable as it defines tl.sum and the like, and importing Lightning may have done that.
    if "triton" in sys.modules:
        importlib.reload(sys.modules["triton.language.standard"])
        importlib.reload(sys.modules["triton.language"])
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


@pytest.fixture
def needs_triton() -> None:
    """Without Triton the test is skipped, except in CI on Linux, the only system that has it."""
    if importlib.util.find_spec("triton") is None:
        if os.environ.get("CI") and sys.platform == "linux":
            pytest.fail("triton is not installed")
        pytest.skip("triton is not installed")


@pytest.fixture(params=["interpreter", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    """One process cannot both interpret and compile."""
    if (request.param == "interpreter") != INTERPRETED:
        pytest.skip("needs CUDA, and TRITON_INTERPRET unset" if INTERPRETED else "needs TRITON_INTERPRET=1")
    request.getfixturevalue("needs_triton")
    return "cpu" if INTERPRETED else "cuda"


@pytest.fixture
def solver(device: str) -> Callable[..., Backprop]:
    """Makes the fused back end or the torch one, which stays on the CPU. Equal arguments give equal jobs."""
    from bptorch.solvers.backprop.triton.backend import FusedBackprop

    def make(
        sizes: Sequence[int] = (3, 5, 1),
        activation: str = "tanh",
        output: str = "linear",
        *,
        fused: bool = True,
        members: int = 1,
        rows: int = 5,
        folds: int = 0,
        dtype: torch.dtype = torch.float64,
        max_epochs: int = 100,
        early: bool = True,
        goal: float = -1.0,
        uneven: bool = False,
        **settings: Any,
    ) -> Backprop:
        random = np.random.default_rng(0)
        x, t = random.normal(size=(rows, sizes[0])), random.uniform(size=(rows, sizes[-1]))
        if output == "softmax":
            t = np.eye(sizes[-1])[t.argmax(1)]
        if uneven:
            t[1::3, 0] = np.nan
        objective = Objective(
            *(torch.tensor(values, dtype=dtype) for values in (x, t, 2.0 + np.arange(sizes[-1]))),
            row_fold=torch.arange(rows) % max(folds, 1),
            member_fold=torch.arange(members) % folds if folds else torch.full((members,), NO_FOLD),
            member_id=torch.arange(members),
            ensemble_size=members,
            weight=torch.tensor(random.uniform(0.2, 2, rows) if uneven else np.ones(rows), dtype=dtype),
        )
        network = MLP(sizes, activation, output, members=members, init="uniform", dtype=dtype)
        rule = StopRule(max_epochs, early, min_gain=0.005, min_fall=1e-7, average=0.4)
        progress = Progress(
            network, objective, rule, 100, torch.tensor(goal, dtype=torch.float64).repeat(members)
        )
        place, kind = (torch.device(device), FusedBackprop) if fused else (torch.device("cpu"), Backprop)
        chosen = Hyperparameters.of(SolverSettings(**{"rate": 0.1, "adapt_step": 0.1, **settings}))
        return kind(network.to(place), objective.to(place), progress.to(place), chosen, seed=7)

    return make
