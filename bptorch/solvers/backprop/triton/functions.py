"""The nodes' functions and their slopes. A ``mask`` is 1 for a node, and 0 for padding or a pruned node."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def activate(net: tl.tensor, mask: tl.tensor, function: tl.constexpr) -> tl.tensor:
    if function == "tanh":
        out = mask - 2 * mask / (1 + tl.exp2(net * (2 * LOG2_E)))
    elif function == "sigmoid":
        out = mask / (1 + tl.exp2(net * -LOG2_E))  # eq. 3
    else:
        out = net
    return out


@triton.jit
def through_slope(delta: tl.tensor, out: tl.tensor, mask: tl.tensor, function: tl.constexpr) -> tl.tensor:
    """f′·delta, with f′ computed from the output of f. Under softmax the cross-entropy cancels it."""
    if function == "tanh":
        delta *= tl.fma(-out, out, mask)
    elif function == "sigmoid":
        delta *= out * (1 - out)
    return delta


@triton.jit
def compare(
    net: tl.tensor, mask: tl.tensor, targets: tl.tensor, function: tl.constexpr, axis: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The outputs O, t - O, and each output's term of the error. The nodes lie along ``axis``."""
    if function == "softmax":
        net -= tl.max(tl.where(mask > 0, net, -float("inf")), axis, keep_dims=True)
        powers = tl.where(mask > 0, tl.exp2(net * LOG2_E), 0)
        whole = tl.sum(powers, axis, keep_dims=True)
        out = powers / whole
        errors = targets * (tl.log(whole) - net)
    else:
        out = activate(net, mask, function)
        targets = tl.where(targets == targets, targets, out)  # NaN marks a target that was not measured
        errors = 0.5 * (targets - out) * (targets - out)  # eq. 4
    return out, targets - out, errors
