"""Several rows forward and backward at once. Each weight is then read and written once for all of them."""

from typing import NamedTuple

import numpy as np

from bptorch.solvers.backprop.compiling import inline, routine

from .functions import activate, through_slope
from .passes import Net, Step, header, span
from .products import matrix, multiply, transpose, update
from .vectors import Vec, ahead, fma, halves, if_less, nodes_in, shared, stacked, vectors

MOST_ROWS = 32  # at once, so that their signals stay in the cache
_FROZEN = 2.0**-60  # stands for an output rate of 0, whose δ must still reach the hidden layers


class Batch(NamedTuple):
    """Room for ``MOST_ROWS`` rows. Their signals and δ lie row after row, from the pointers of ``Net``."""

    x: np.ndarray  # their inputs
    rows: np.ndarray  # their positions in the table
    transposed: np.ndarray  # one later layer's weights, as vectors of nodes for each input


@inline
def _row_length(net: Net) -> int:
    last = span(net, header(net)[0] - 1)
    return last.signals + last.width


@inline
def of_row(net: Net, row: int) -> Net:
    start = row * _row_length(net)
    return Net(net.zero, net.table, net.steps, ahead(net.signals, start), ahead(net.deltas, start), net.mask)


@routine
def _activate(function: int, signals: Vec, mask: Vec, rows: int, width: int, length: int) -> None:
    """Apply the activation function, two rows at a time. The batch has room for an even number of rows."""
    for v in range(width):
        pair = ahead(signals, v)
        living = stacked(mask[v], mask[v])
        for _ in range((rows + 1) >> 1):
            outputs = if_less(0.0, living, activate(function, stacked(pair[0], pair[length])), 0.0)
            pair[0], pair[length] = halves(outputs)
            pair = ahead(pair, 2 * length)


@routine
def forward_rows(net: Net, weights: Vec, batch: Batch, rows: int) -> None:
    """``forward`` for the batch's rows."""
    layers, hidden, output, _ = header(net)
    length = _row_length(net)
    per = nodes_in(net.zero)
    transposed = vectors(batch.transposed, net.zero)
    ones = net.zero + 1.0
    for depth in range(layers):
        layer = span(net, depth)
        sums = matrix(net.signals, layer.signals, length, 1)
        biases = ahead(weights, layer.biases)
        shape = rows, layer.inputs, layer.width
        if depth:
            for v in range(layer.width):
                for u in range(layer.input_width):
                    transpose(
                        matrix(transposed, u * per * layer.width + v, layer.width, 0),
                        matrix(
                            weights, layer.weights + v * per * layer.input_width + u, layer.input_width, 0
                        ),
                        layer.nodes - v * per,
                    )
            below = matrix(net.signals, (layer.signals - layer.input_width) * per, length * per, 1)
            multiply(sums, below, matrix(transposed, 0, layer.width, 1), shape, biases, ones)
        else:
            x = matrix(shared(batch.x, net.zero), 0, layer.inputs, 1)
            multiply(sums, x, matrix(weights, layer.weights, 1, layer.inputs), shape, biases, ones)
        signals = ahead(net.signals, layer.signals)
        mask = ahead(net.mask, layer.signals)
        _activate(output if depth == layers - 1 else hidden, signals, mask, rows, layer.width, length)


@routine
def backward_rows(net: Net, weights: Vec, batch: Batch, rows: int, step: Step) -> None:
    """Eq. 5, from each row's weighted t - O. Each δ includes its layer's rate, so the products do not."""
    layers, hidden, output, _ = header(net)
    length = _row_length(net)
    per = nodes_in(net.zero)
    output_rate = if_less(0.0, step.output_rate, step.output_rate, _FROZEN * step.rate)
    ratio = if_less(0.0, output_rate, step.rate / output_rate, 0.0)
    for depth in range(layers - 1, -1, -1):
        layer = span(net, depth)
        last = depth == layers - 1
        function = output if last else hidden
        gain = output_rate if last else ratio if depth == layers - 2 else net.zero + 1.0
        for v in range(layer.width):
            bias = layer.biases + v
            change = step.keep * net.steps[bias]
            for row in range(rows):
                at = layer.signals + v + row * length
                net.deltas[at] = delta = through_slope(function, net.signals[at], gain * net.deltas[at])
                change = change + delta
            net.steps[bias] = change
            weights[bias] = fma(step.move, change, weights[bias])
        if depth:
            below = layer.signals - layer.input_width
            width = layer.input_width
            first_node = layer.signals * per
            upstream = matrix(net.deltas, below, length, 1)
            deltas = matrix(net.deltas, first_node, length * per, 1)
            multiply(
                upstream,
                deltas,
                matrix(weights, layer.weights, width, 1),
                (rows, layer.nodes, width),
                net.mask,
                net.zero,
            )
            steps = matrix(net.steps, layer.weights, width, 1)
            signals = matrix(net.signals, below, length, 1)
            deltas = matrix(net.deltas, first_node, 1, length * per)
            update(steps, deltas, signals, (layer.nodes, rows, width), weights, step.keep, step.move)
        else:
            x = matrix(shared(batch.x, net.zero), 0, 1, layer.inputs)
            shape = layer.inputs, rows, layer.width
            steps = matrix(net.steps, layer.weights, 1, layer.inputs)
            update(steps, x, matrix(net.deltas, 0, length, 1), shape, weights, step.keep, step.move)
