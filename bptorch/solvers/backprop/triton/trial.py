"""A short comparison of the fused kernel with the torch back end, before a run relies on it."""

from functools import cache

import torch

from bptorch.nn.mlp import MLP
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import Objective
from bptorch.solvers.progress import NEVER, Progress, StopRule

from .backend import FusedBackprop

_ROWS = 6
_MEMBERS = 2
_EPOCHS = 2


@cache
def passes(
    sizes: tuple[int, ...], activation: str, output: str, dtype: torch.dtype, device: torch.device
) -> bool:
    def weight_change(kind: type[Backprop]) -> torch.Tensor:
        random = torch.Generator().manual_seed(0)
        members = torch.arange(_MEMBERS)
        x, t = (torch.randn(_ROWS, size, generator=random, dtype=dtype) for size in (sizes[0], sizes[-1]))
        scale = t.new_ones(sizes[-1])
        weight = t.new_ones(_ROWS)
        folds = torch.arange(_ROWS) % _MEMBERS
        objective = Objective(x, t.softmax(1), scale, folds, members, members, _MEMBERS, weight)
        network = MLP(sizes, activation, output, members=_MEMBERS, dtype=dtype)
        start = network.flatten()
        rule = StopRule(_EPOCHS, False, 0.0, 0.0, 0.5)
        progress = Progress(network, objective, rule, NEVER, torch.full((_MEMBERS,), -1.0))
        kind(network.to(device), objective.to(device), progress.to(device), Hyperparameters.of(), 0).run(
            _EPOCHS
        )
        return progress.kept.cpu() - start

    wanted = weight_change(Backprop)
    try:
        return bool((weight_change(FusedBackprop) - wanted).norm() <= 1e-3 * wanted.norm())
    except Exception:  # Triton's faults, from a missing C compiler to an old card, have no common class
        return False
