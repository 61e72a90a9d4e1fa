"""The size, momentum and rate of small batches, where the user has left them to us."""

from typing import Any

from bptorch.settings import SolverSettings
from bptorch.solvers.hyperparameters import Hyperparameters

STEP = 0.02  # what one row moves the weights by in all, over its gradient
_BATCH, _MOMENTUM = 16, 0.9
_MOST_RATE = 0.05  # at that step
_MANY_ROWS = 50_000  # past which a batch is larger
_FEW_UPDATES, _LARGEST_BATCH = 100, 2_048  # in an epoch; and the rows past which accuracy suffers


def small_batches(
    solver: SolverSettings, rows: int, activation: str, step: float = STEP, few_updates: bool = False
) -> dict[str, Any]:
    """Defaults for ``Hyperparameters.of``. ``few_updates`` suits a GPU, and needs several times the epochs."""
    usual = min(_BATCH, max(rows // 4, 2))
    if rows > _MANY_ROWS:
        usual = min(rows // _FEW_UPDATES, _LARGEST_BATCH) if few_updates else 2 * _BATCH
    known = Hyperparameters.of(solver, batch_size=usual, momentum=_MOMENTUM)
    batch = rows if known.batch_size == "full" else known.batch_size
    step *= 4 if activation == "sigmoid" else 1
    rate = min(step * (1 - known.momentum) * min(batch, _BATCH), _MOST_RATE * step / STEP)
    return {"batch_size": known.batch_size, "momentum": known.momentum, "rate": rate}
