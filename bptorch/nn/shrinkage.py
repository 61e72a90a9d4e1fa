"""The group lasso and weight decay, as one step towards zero after a stretch of updates."""

from collections.abc import Sequence

import torch
from torch import Tensor

STRETCH_ROWS = 64


@torch.no_grad()
def shrink(weights: Sequence[Tensor], lasso: Tensor, decay: Tensor) -> None:
    """Shorten each input's outgoing weights by ``lasso``, down to zero. Then divide all by 1 + ``decay``.

    ``weights`` are the layers' (members, nodes, inputs). The two amounts have one entry a member.
    """
    lasso, decay = (amount.to(weights[0])[:, None, None] for amount in (lasso, decay))
    lengths = weights[0].norm(dim=1, keepdim=True)
    weights[0].mul_((1 - lasso / lengths).clamp(min=0).where(lengths > 0, 1))
    for weight in weights:
        weight.div_(1 + decay)
