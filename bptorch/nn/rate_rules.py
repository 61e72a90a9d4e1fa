"""How the learning rate follows the error from one epoch to the next."""

import torch
from torch import Tensor

PRINTED_MARGIN = 1e-6  # keeps the printed rule's rate inside (0, 1)
GROWTH, SHRINKAGE = 1.05, 0.7  # the multiplicative rule's factors, as in MATLAB's traingdx


def must_undo(rule: str, error: Tensor, previous: Tensor, tolerance: float) -> Tensor:
    """Which members must undo their epoch. ``previous`` is NaN where there is no earlier error."""
    if rule in ("printed", "off"):
        return torch.zeros_like(error, dtype=torch.bool)
    return ~error.isfinite() | (error > tolerance * previous)


def next_rate(
    rule: str, rate: Tensor, error: Tensor, previous: Tensor, undone: Tensor, step: float
) -> Tensor:
    change = ((error - previous) / error).nan_to_num(nan=0.0)
    if rule == "guarded":  # eq. 6 with its sign reversed, and bounded
        moved = torch.maximum(rate - step * change.clamp(min=-1), rate / 2).clamp(max=1)
        return torch.where(undone, rate / 2, moved)
    if rule == "printed":  # eq. 6
        return (rate + step * change).clamp(PRINTED_MARGIN, 1 - PRINTED_MARGIN)
    if rule == "multiplicative":
        grown = torch.where(error < previous, (rate * GROWTH).clamp(max=1), rate)
        return torch.where(undone, rate * SHRINKAGE, grown)
    return rate
