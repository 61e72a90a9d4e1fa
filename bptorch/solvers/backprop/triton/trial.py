"""A short comparison of the fused kernel with the torch back end, before a run relies on it."""

import logging
from functools import cache

import torch

from bptorch.nn.mlp import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import Objective
from bptorch.solvers.progress import NEVER, Progress, StopRule

from .backend import FusedBackprop

_BATCHES = 6
_MEMBERS = 2
_EPOCHS = 2


@cache
def passes(
    sizes: tuple[int, ...],
    activation: str,
    output: str,
    rule: str,
    batch: int,
    dtype: torch.dtype,
    device: torch.device,
) -> bool:
    """The arguments decide which kernel is compiled, so the run then uses the one that was tried."""
    rows = _BATCHES * batch
    settings = Hyperparameters.of(SolverSettings(adapt=rule, batch_size=batch, lasso=0.01, decay=0.01))

    def weight_change(kind: type[Backprop], place: torch.device) -> torch.Tensor:
        random = torch.Generator().manual_seed(0)
        members = torch.arange(_MEMBERS)
        x, t = (torch.randn(rows, size, generator=random, dtype=dtype) for size in (sizes[0], sizes[-1]))
        scale = t.new_ones(sizes[-1])
        weight = t.new_ones(rows)
        folds = torch.arange(rows) % _MEMBERS
        objective = Objective(
            x / sizes[0] ** 0.5, t.softmax(1), scale, folds, members, members, _MEMBERS, weight
        )
        network = MLP(sizes, activation, output, members=_MEMBERS, dtype=dtype)
        start = network.flatten()
        stop = StopRule(_EPOCHS, False, 0.0, 0.0, 0.5)
        progress = Progress(network, objective, stop, NEVER, torch.full((_MEMBERS,), -1.0))
        kind(network.to(place), objective.to(place), progress.to(place), settings, 0).run(_EPOCHS)
        return progress.kept.cpu() - start

    wanted = weight_change(Backprop, torch.device("cpu"))
    try:
        torch.testing.assert_close(
            weight_change(FusedBackprop, device), wanted, rtol=0, atol=1e-3 * float(wanted.abs().max())
        )
    except Exception as error:  # Triton's faults, such as a missing C compiler, have no common class
        cause = str(error).strip().partition("\n")[0]
        logging.getLogger("bptorch").warning(
            f"Warning: the fused kernel failed its trial, so training on this GPU will be slower. {cause}"
        )
        return False
    return True
