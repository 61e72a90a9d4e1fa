"""One row forward and backward through a group of members. ``layout`` explains where the weights lie."""

import math
from typing import Any, NamedTuple

from bptorch.solvers.backprop.compiling import inline

from .functions import SOFTMAX, activate, exp, log, through_slope
from .layout import HEADER, Span
from .vectors import (
    Vec,
    broadcast,
    entry,
    fma,
    if_less,
    node_max,
    node_sum,
    nodes_in,
    set_node,
)

_SPAN = len(Span._fields)


class Net(NamedTuple):
    zero: Vec
    table: Any
    steps: Vec  # ΔW, laid out as the weights
    signals: Vec  # every node's output O
    deltas: Vec  # every node's δ
    mask: Vec  # 1 for a node; 0 for padding and for a pruned node


class Step(NamedTuple):
    """Eq. 5 as ``ΔW = rate·δ·O + keep·ΔW`` and ``W = W + move·ΔW``, with one value per member.

    A member skips a row with keep = 1 and move = 0.
    """

    rate: Vec
    output_rate: Vec
    keep: Vec
    move: Vec


@inline
def header(net: Net) -> tuple[int, int, int, int]:
    """The number of layers, the hidden and output functions, and the number of weight vectors."""
    z = net.zero
    t = net.table
    return entry(z, t, 0), entry(z, t, 1), entry(z, t, 2), entry(z, t, 3)


@inline
def span(net: Net, depth: int) -> Span:
    z = net.zero
    t = net.table
    at = HEADER + _SPAN * depth
    counts = entry(z, t, at), entry(z, t, at + 1), entry(z, t, at + 2), entry(z, t, at + 3)
    return Span(
        counts[0],
        counts[1],
        counts[2],
        counts[3],
        entry(z, t, at + 4),
        entry(z, t, at + 5),
        entry(z, t, at + 6),
    )


@inline
def activate_layer(net: Net, layer: Span, function: int) -> None:
    """Apply the activation function. In this separate loop, the long computations of nodes overlap."""
    for v in range(layer.signals, layer.signals + layer.width):
        net.signals[v] = if_less(0.0, net.mask[v], activate(function, net.signals[v]), 0.0)


@inline
def _feed(net: Net, weights: Vec, layer: Span, function: int) -> None:
    """Compute a layer after the first from the signals of the layer before it."""
    per = nodes_in(net.zero)
    below = layer.signals - layer.input_width
    for v in range(layer.width):
        total = net.zero
        for k in range(min(per, layer.nodes - v * per)):
            at = layer.weights + (v * per + k) * layer.input_width
            dot = weights[at] * net.signals[below]
            for u in range(1, layer.input_width):
                dot = fma(weights[at + u], net.signals[below + u], dot)
            total = set_node(total, k, node_sum(dot))
        net.signals[layer.signals + v] = total + weights[layer.biases + v]
    activate_layer(net, layer, function)


@inline
def forward(net: Net, weights: Vec, x: Any, row: int) -> None:
    """Eq. 1 and 2. A softmax layer is left as its net input, for ``compare`` to finish."""
    layers, hidden, output, _ = header(net)
    first = span(net, 0)
    start = row * first.inputs
    odd = first.inputs & 1
    for v in range(first.width):
        at = first.weights + v * first.inputs
        a, b = weights[first.biases + v], net.zero  # two sums, so that neither waits for the other
        if odd:
            b = weights[at] * broadcast(net.zero, x, start)
        for pair in range(first.inputs >> 1):
            i = odd + 2 * pair
            a = fma(weights[at + i], broadcast(net.zero, x, start + i), a)
            b = fma(weights[at + i + 1], broadcast(net.zero, x, start + i + 1), b)
        net.signals[v] = a + b
    activate_layer(net, first, hidden)
    for depth in range(1, layers - 1):
        _feed(net, weights, span(net, depth), hidden)
    _feed(net, weights, span(net, layers - 1), output)


@inline
def gather(net: Net, source: Any, row: int, nodes: int, v: int) -> Vec:
    """Vector ``v`` of a row of values, one for each of ``nodes`` nodes."""
    per = nodes_in(net.zero)
    values = net.zero
    for k in range(min(per, nodes - v * per)):
        values = set_node(values, k, broadcast(net.zero, source, row * nodes + v * per + k))
    return values


@inline
def compare(net: Net, t: Any, row: int, active: Vec) -> Vec:
    """Leave ``t - O`` in the output layer's deltas, and return the row's error, to be summed over nodes."""
    layers, _, output, _ = header(net)
    last = span(net, layers - 1)
    at = last.signals
    error = net.zero
    if output != SOFTMAX:
        for v in range(last.width):
            target = gather(net, t, row, last.nodes, v)  # NaN if it was not measured
            residual = if_less(
                -math.inf, target, if_less(0.0, active, target - net.signals[at + v], 0.0), 0.0
            )
            net.deltas[at + v] = residual
            error = fma(residual, residual, error)
        return error * 0.5  # eq. 4

    top = net.zero - 1e30
    total = net.zero
    for v in range(last.width):
        value = if_less(0.0, net.mask[at + v], net.signals[at + v], top)
        top = if_less(value, top, top, value)
    top = node_max(top)
    for v in range(last.width):
        net.deltas[at + v] = if_less(0.0, net.mask[at + v], exp(net.signals[at + v] - top), 0.0)
        total = total + net.deltas[at + v]
    total = node_sum(total)
    inverse_total = 1.0 / total
    log_total = log(total)
    for v in range(last.width):
        target = gather(net, t, row, last.nodes, v)
        error = fma(target, top - net.signals[at + v] + log_total, error)
        net.deltas[at + v] = if_less(0.0, active, target - net.deltas[at + v] * inverse_total, 0.0)
    return if_less(0.0, active, error, 0.0)


@inline
def _update(net: Net, weights: Vec, at: int, a: Vec, b: Vec, step: Step) -> None:
    """Eq. 5 for one vector of weights, where a·b is η·δ·O."""
    weight = weights[at]
    change = fma(a, b, step.keep * net.steps[at])
    net.steps[at] = change
    weights[at] = fma(step.move, change, weight)


@inline
def _pass_back(net: Net, weights: Vec, layer: Span, function: int, rate: Vec, step: Step) -> None:
    """Update a layer after the first, and give the layer before it its δ."""
    below = layer.signals - layer.input_width
    first_node = layer.signals * nodes_in(net.zero)
    for u in range(layer.input_width):
        out = net.signals[below + u]
        push = out * rate
        upstream = net.zero
        for node in range(layer.nodes):
            at = layer.weights + node * layer.input_width + u
            delta = broadcast(net.zero, net.deltas, first_node + node)
            upstream = fma(weights[at], delta, upstream) if node else weights[at] * delta
            _update(net, weights, at, delta, push, step)
        net.deltas[below + u] = through_slope(function, out, upstream)
    for v in range(layer.width):
        _update(net, weights, layer.biases + v, net.deltas[layer.signals + v], rate, step)


@inline
def backward(net: Net, weights: Vec, x: Any, row: int, step: Step) -> None:
    """Propagate δ from the outputs to the first layer, updating each weight once it has been used."""
    layers, hidden, output, _ = header(net)
    first, last = span(net, 0), span(net, layers - 1)
    for v in range(last.signals, last.signals + last.width):
        net.deltas[v] = through_slope(output, net.signals[v], net.deltas[v])
    _pass_back(net, weights, last, hidden, step.output_rate, step)
    for depth in range(layers - 2, 0, -1):
        _pass_back(net, weights, span(net, depth), hidden, step.rate, step)
    for v in range(first.width):
        at = first.weights + v * first.inputs
        delta = net.deltas[v]
        push = delta * step.rate
        for i in range(first.inputs):
            _update(net, weights, at + i, push, broadcast(net.zero, x, row * first.inputs + i), step)
        _update(net, weights, first.biases + v, delta, step.rate, step)
