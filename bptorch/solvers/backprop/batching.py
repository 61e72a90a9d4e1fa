"""The batch size, momentum and learning rate for mini-batches, where the settings say ``auto``."""

from typing import Any

from bptorch.settings import SolverSettings
from bptorch.solvers.hyperparameters import Hyperparameters

STEP = 0.02  # the total change in the weights due to one row, divided by its gradient
_BATCH = 16
_MOMENTUM = 0.9
_MOST_RATE = 0.05  # the highest learning rate when the step is STEP
_MANY_ROWS = 50_000  # with more rows than this, batches are larger
_FEW_UPDATES = 100  # per epoch
_LARGEST_BATCH = 2_048  # larger batches lose accuracy


def small_batches(
    solver: SolverSettings, rows: int, activation: str, step: float = STEP, few_updates: bool = False
) -> dict[str, Any]:
    """Defaults for ``Hyperparameters.of``.

    ``few_updates`` suits a GPU, but training then needs several times as many epochs.
    """
    usual = min(_BATCH, max(rows // 4, 2))
    if rows > _MANY_ROWS:
        usual = min(rows // _FEW_UPDATES, _LARGEST_BATCH) if few_updates else 2 * _BATCH
    known = Hyperparameters.of(solver, batch_size=usual, momentum=_MOMENTUM)
    batch = rows if known.batch_size == "full" else known.batch_size
    step *= 4 if activation == "sigmoid" else 1
    rate = min(step * (1 - known.momentum) * min(batch, _BATCH), _MOST_RATE * step / STEP)
    return {"batch_size": known.batch_size, "momentum": known.momentum, "rate": rate}
