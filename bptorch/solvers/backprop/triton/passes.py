"""One row through one network: forward, then backward.

Layer ``l`` has its inputs along axis ``l % 2`` of its tile and its nodes along the other axis.
``masks`` has the shape of a network, and in place of the biases 1 for a node and 0 for padding or
a pruned node.
"""

import triton
import triton.language as tl

from .tiles import Tiles, pointers, total

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _activate(net: tl.tensor, mask: tl.tensor, function: tl.constexpr) -> tl.tensor:
    if function == "tanh":
        out = mask - 2 * mask / (1 + tl.exp2(net * (2 * LOG2_E)))
    elif function == "sigmoid":
        out = mask / (1 + tl.exp2(net * -LOG2_E))  # eq. 3
    else:
        out = net
    return out


@triton.jit
def _through_slope(delta: tl.tensor, out: tl.tensor, mask: tl.tensor, function: tl.constexpr) -> tl.tensor:
    """f′·delta, with f′ computed from the output of f. Under softmax the cross-entropy cancels it."""
    if function == "tanh":
        delta *= tl.fma(-out, out, mask)
    elif function == "sigmoid":
        delta *= out * (1 - out)
    return delta


@triton.jit
def forward(
    weights: Tiles, masks: Tiles, row: tl.tensor, plan: tl.constexpr
) -> tuple[Tiles, tl.tensor, tl.tensor]:
    """The row's inputs and each layer's outputs (eq. 1 and 2), t - O, and the row's weighted error."""
    last: tl.constexpr = plan.layers - 1
    activation: tl.constexpr = plan.activation
    output: tl.constexpr = plan.output
    signals: Tiles = (tl.load(row + tl.arange(0, plan.features)[:, None]),)
    targets = tl.load(pointers(row + plan.features, plan, 2 * last + 1))
    for layer in tl.static_range(last):
        hidden = tl.sum(weights[2 * layer] * signals[layer], layer % 2, keep_dims=True)
        signals += (_activate(hidden + weights[2 * layer + 1], masks[2 * layer + 1], activation),)
    net = tl.sum(weights[2 * last] * signals[last], last % 2, keep_dims=True) + weights[2 * last + 1]

    mask = masks[2 * last + 1]
    if output == "softmax":
        net -= tl.max(tl.where(mask > 0, net, -float("inf")), 1 - last % 2, keep_dims=True)
        powers = tl.where(mask > 0, tl.exp2(net * LOG2_E), 0)
        whole = tl.sum(powers, 1 - last % 2, keep_dims=True)
        out = powers / whole
        error = total(targets * (tl.log(whole) - net))
    else:
        out = _activate(net, mask, output)
        targets = tl.where(targets == targets, targets, out)  # NaN marks a target that was not measured
        error = 0.5 * total((targets - out) * (targets - out))  # eq. 4
    signals += (out,)
    return signals, targets - out, error * tl.load(row + plan.fold_column + 1)


@triton.jit
def backward(
    weights: Tiles,
    masks: Tiles,
    signals: Tiles,
    residual: tl.tensor,
    rate: tl.tensor,
    output_rate: tl.tensor,
    plan: tl.constexpr,
) -> Tiles:
    """η·δ·O for every weight and bias."""
    last: tl.constexpr = plan.layers - 1
    activation: tl.constexpr = plan.activation
    output: tl.constexpr = plan.output
    delta = _through_slope(residual, signals[last + 1], masks[2 * last + 1], output)
    pull = output_rate * delta
    descent: Tiles = (pull * signals[last], pull)
    for layer in tl.static_range(last - 1, -1, -1):
        upstream = tl.sum(delta * weights[2 * layer + 2], layer % 2, keep_dims=True)
        delta = _through_slope(upstream, signals[layer + 1], masks[2 * layer + 1], activation)
        pull = rate * delta
        descent = (pull * signals[layer], pull) + descent  # noqa: RUF005  Triton has no * in tuples
    return descent
