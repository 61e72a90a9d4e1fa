"""The activation functions in torch, and their derivatives."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda net: net,
    "sigmoid": torch.sigmoid,  # eq. 3
    "tanh": torch.tanh,
    "softmax": partial(torch.softmax, dim=-1),
}

# f′·delta, computed from delta and the output of f. Under softmax the cross-entropy cancels f′.
SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "linear": lambda delta, out: delta,
    "sigmoid": torch.ops.aten.sigmoid_backward,
    "tanh": torch.ops.aten.tanh_backward,
    "softmax": lambda delta, out: delta,
}


def misses(targets: Tensor, out: Tensor) -> Tensor:
    """The residuals t - O, with 0 where the target is NaN because it was not measured."""
    return torch.where(targets.isnan(), 0, targets - out)
