"""The group lasso and weight decay, as one proximal step after a stretch of updates."""

from collections.abc import Sequence

import torch
from torch import Tensor

STRETCH_ROWS = 64


@torch.no_grad()
def shrink(weights: Sequence[Tensor], lasso: Tensor, decay: Tensor) -> None:
    """Apply group soft-thresholding to each input's outgoing weights, and then weight decay.

    The norm of each group falls by ``lasso``, down to zero. Then all weights are divided by 1 + ``decay``.
    ``weights`` has each layer's (members, nodes, inputs). ``lasso`` and ``decay`` have one entry per member.
    """
    lasso, decay = (amount.to(weights[0])[:, None, None] for amount in (lasso, decay))
    lengths = weights[0].norm(dim=1, keepdim=True)
    weights[0].mul_((1 - lasso / lengths).clamp(min=0).where(lengths > 0, 1))
    for weight in weights:
        weight.div_(1 + decay)
