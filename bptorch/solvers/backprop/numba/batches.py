"""Several rows forward and backward at once. Each weight is then read and written once for all of them."""

from typing import NamedTuple

import numpy as np

from bptorch.solvers.backprop.compiling import inline, routine

from .functions import through_slope
from .passes import Net, Step, activate_layer, header, span
from .products import Matrix, matrix, multiply, transpose
from .vectors import Vec, ahead, fma, nodes_in, numbers, vectors

MOST_ROWS = 32  # at once, so that their signals stay in the cache


class Batch(NamedTuple):
    """Room for ``MOST_ROWS`` rows. Their signals and δ follow each other from those of ``Net`` on."""

    x: np.ndarray  # their inputs
    rows: np.ndarray  # their positions in the table
    turned: np.ndarray  # one later layer's weights, as vectors of nodes for each input


@inline
def _row_length(net: Net) -> int:
    last = span(net, header(net)[0] - 1)
    return last.signals + last.width


@inline
def of_row(net: Net, row: int) -> Net:
    start = row * _row_length(net)
    return Net(net.zero, net.table, net.steps, ahead(net.signals, start), ahead(net.deltas, start), net.mask)


@routine
def _multiply(
    c: Matrix, keep: Vec, s: Matrix, gain: Vec, a: Matrix, b: Matrix, shape: tuple[int, ...]
) -> None:
    multiply(c, keep, s, gain, a, b, shape)


@routine
def forward_rows(net: Net, weights: Vec, batch: Batch, rows: int) -> None:
    """``forward`` for the batch's rows."""
    layers, hidden, output, _ = header(net)
    length, per, one = _row_length(net), nodes_in(net.zero), net.zero + 1.0
    turned = vectors(batch.turned, one)
    for depth in range(layers):
        layer = span(net, depth)
        sums, biases = matrix(net.signals, layer.signals, length, 1), matrix(weights, layer.biases, 0, 1)
        shape = rows, layer.inputs, layer.width
        if depth:
            for v in range(layer.width):
                for u in range(layer.input_width):
                    transpose(
                        matrix(turned, u * per * layer.width + v, layer.width, 0),
                        matrix(
                            weights, layer.weights + v * per * layer.input_width + u, layer.input_width, 0
                        ),
                        layer.nodes - v * per,
                    )
            below = matrix(net.signals, (layer.signals - layer.input_width) * per, length * per, 1)
            _multiply(sums, one, biases, one, below, matrix(turned, 0, layer.width, 1), shape)
        else:
            x = matrix(numbers(batch.x), 0, layer.inputs, 1)
            _multiply(sums, one, biases, one, x, matrix(weights, layer.weights, 1, layer.inputs), shape)
        for row in range(rows):
            activate_layer(of_row(net, row), layer, output if depth == layers - 1 else hidden)


@routine
def backward_rows(net: Net, weights: Vec, batch: Batch, rows: int, step: Step) -> None:
    """From each row's weighted t - O to ``ΔW = keep·ΔW + rate·Σ δ·O``. The weights stay as they are."""
    layers, hidden, output, _ = header(net)
    length, per, one = _row_length(net), nodes_in(net.zero), net.zero + 1.0
    for depth in range(layers - 1, -1, -1):
        layer, last = span(net, depth), depth == layers - 1
        rate, function = (step.output_rate, output) if last else (step.rate, hidden)
        for v in range(layer.width):
            total = net.zero
            for at in range(layer.signals + v, rows * length, length):
                net.deltas[at] = delta = through_slope(function, net.signals[at], net.deltas[at])
                total = total + delta
            net.steps[layer.biases + v] = fma(rate, total, step.keep * net.steps[layer.biases + v])
        if depth:
            below, width = layer.signals - layer.input_width, layer.input_width
            steps, own = matrix(net.steps, layer.weights, width, 1), layer.signals * per
            deltas, signals = matrix(net.deltas, own, 1, length * per), matrix(net.signals, below, length, 1)
            _multiply(steps, step.keep, steps, rate, deltas, signals, (layer.nodes, rows, width))
            _multiply(
                matrix(net.deltas, below, length, 1),
                net.zero,
                matrix(net.mask, below, 0, 1),  # any finite numbers
                one,
                matrix(net.deltas, own, length * per, 1),
                matrix(weights, layer.weights, width, 1),
                (rows, layer.nodes, width),
            )
        else:
            steps, x = (
                matrix(net.steps, layer.weights, 1, layer.inputs),
                matrix(numbers(batch.x), 0, 1, layer.inputs),
            )
            deltas = matrix(net.deltas, layer.signals, length, 1)
            _multiply(steps, step.keep, steps, rate, x, deltas, (layer.inputs, rows, layer.width))
