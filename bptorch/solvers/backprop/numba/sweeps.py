"""Whole passes over the rows. Each leaves its sums in ``sums``, (2, lanes): the error and Σ(t - O)²."""

from typing import NamedTuple

import numpy as np

from bptorch.solvers.backprop.compiling import inline, routine

from .batches import Batch, backward_rows, forward_rows, of_row
from .passes import Net, Step, backward, compare, forward, gather, header, span
from .products import copy_row
from .vectors import (
    Vec,
    accumulate,
    any_positive,
    broadcast,
    fma,
    if_less,
    node_sum,
    numbers,
    prefetch,
    square_root,
    vectors,
)


class Rows(NamedTuple):
    numbers: np.ndarray  # (rows,): 0, 1, 2...
    x: np.ndarray  # (rows, features)
    t: np.ndarray  # (rows, outputs)
    scale: np.ndarray  # (outputs,)
    fold: np.ndarray  # (rows,), as floats
    weight: np.ndarray  # (rows,)
    # Each member's own validation rows, side by side: (rows of the longest fold, ..., members).
    # A group with few folds has none, and picks its rows out of ``x``.
    held_x: np.ndarray
    held_t: np.ndarray
    held: np.ndarray  # such a row's weight, or 0 where the member has none


@inline
def _trains_on(rows: Rows, row: int, fold: Vec, running: Vec) -> Vec:
    """1 for the running members whose fold does not hold the row."""
    difference = broadcast(fold, numbers(rows.fold), row) - fold
    return if_less(0.0, difference * difference, running, 0.0)


@inline
def _counts(rows: Rows, row: int, fold: Vec, used: Vec, held: bool) -> Vec:
    """As ``_trains_on`` or, if ``held``, 1 for the used members whose fold holds the row."""
    active = _trains_on(rows, row, fold, used)
    return used - active if held else active


@inline
def _learn_rows(
    net: Net, weights: Vec, rows: Rows, order: np.ndarray, fold: Vec, step: Step, sums: np.ndarray
) -> None:
    """An update for each row."""
    x = numbers(rows.x)
    t = numbers(rows.t)
    places = numbers(order)
    total = numbers(sums)
    for place in range(len(order)):
        row = places[place]
        active = _trains_on(rows, row, fold, step.move)
        if not any_positive(active):
            continue
        forward(net, weights, x, row)
        weight = broadcast(fold, numbers(rows.weight), row)
        accumulate(total, compare(net, t, row, active) * weight)
        keep = if_less(0.0, active, step.keep, 1.0)
        backward(net, weights, x, row, Step(step.rate * weight, step.output_rate * weight, keep, active))


@inline
def _weigh(net: Net, weight: Vec) -> None:
    """Multiply the output layer's δ by a row's weight.

    This is a separate function because numba drops a store through a pointer that is not from an argument.
    """
    last = span(net, header(net)[0] - 1)
    for v in range(last.signals, last.signals + last.width):
        net.deltas[v] = net.deltas[v] * weight


@routine
def _take(rows: Rows, order: np.ndarray, batch: Batch, fold: Vec, used: Vec, held: bool) -> tuple[int, int]:
    """Fill the batch with the first rows that count. Returns the numbers of rows taken and read."""
    taken = place = 0
    while place < len(order) and taken < len(batch.rows):
        batch.rows[taken] = order[place]  # without a branch, which could not be predicted
        taken += any_positive(_counts(rows, order[place], fold, used, held))
        place += 1
    for k in range(taken):
        copy_row(numbers(batch.x), k, numbers(rows.x), batch.rows[k], rows.x.shape[1])
    return taken, place


@inline
def _learn_batch(
    net: Net,
    weights: Vec,
    rows: Rows,
    order: np.ndarray,
    batch: Batch,
    fold: Vec,
    step: Step,
    sums: np.ndarray,
) -> None:
    """One update for all these rows."""
    count = net.zero
    left = 0
    for place in range(len(order)):
        row = order[place]
        prefetch(numbers(rows.x), row * rows.x.shape[1])
        prefetch(numbers(rows.t), row * rows.t.shape[1])
        prefetch(numbers(rows.weight), row)
        active = _trains_on(rows, row, fold, step.move)
        count = count + active
        left = left + any_positive(active)
    inverse_count = if_less(0.0, count, 1.0 / count, 0.0)
    moves = if_less(0.0, count, 1.0, 0.0)
    keep = if_less(0.0, count, step.keep, 1.0)
    while left:
        taken, passed = _take(rows, order, batch, fold, step.move, np.bool_(False))
        order = order[passed:]
        left = left - taken
        error = net.zero
        forward_rows(net, weights, batch, taken)
        for k in range(taken):
            row_net = of_row(net, k)
            row = batch.rows[k]
            weight = broadcast(fold, numbers(rows.weight), row)
            active = _trains_on(rows, row, fold, step.move)
            error = fma(compare(row_net, numbers(rows.t), row, active), weight, error)
            _weigh(row_net, weight)
        accumulate(numbers(sums), error)
        part = Step(
            step.rate * inverse_count, step.output_rate * inverse_count, keep, net.zero if left else moves
        )
        backward_rows(net, weights, batch, taken, part)
        keep = net.zero + 1.0


@routine
def learn(
    net: Net,
    weights: Vec,
    rows: Rows,
    order: np.ndarray,
    batch: Batch | None,
    size: int,
    fold: Vec,
    step: Step,
    sums: np.ndarray,
) -> None:
    """Eq. 5 in batches of this ``size``. ``step`` has the rates, the momentum and the running members."""
    if batch is None:  # numba compiles only the branch that the type leads to
        _learn_rows(net, weights, rows, order, fold, step, sums)
    else:
        for at in range(0, len(order), size):
            _learn_batch(net, weights, rows, order[at : at + size], batch, fold, step, sums)


@routine
def shrink(net: Net, weights: Vec, lasso: Vec, decay: Vec) -> None:
    """As ``bptorch.nn.shrinkage.shrink``."""
    first = span(net, 0)
    kept = 1.0 / (decay + 1.0)
    for i in range(first.weights, first.weights + first.inputs):
        squares = net.zero
        for v in range(first.width):
            weight = weights[i + v * first.inputs]
            squares = fma(weight, weight, squares)
        length = square_root(node_sum(squares))
        factor = if_less(length, lasso, 0.0, if_less(0.0, length, 1.0 - lasso / length, 1.0)) * kept
        for v in range(first.width):
            weights[i + v * first.inputs] = weights[i + v * first.inputs] * factor
    for depth in range(1, header(net)[0]):
        layer = span(net, depth)
        for at in range(layer.weights, layer.biases):
            weights[at] = weights[at] * kept


@inline
def _add_errors(net: Net, rows: Rows, row: int, active: Vec, held: bool, sums: np.ndarray) -> None:
    """Add the errors of a row to ``sums``, after its forward pass."""
    last = span(net, header(net)[0] - 1)
    squares = net.zero
    weight = broadcast(active, numbers(rows.weight), row)
    accumulate(numbers(sums), compare(net, numbers(rows.t), row, active) * weight)
    for v in range(0 if held else last.width):
        residual = net.deltas[last.signals + v] * gather(net, numbers(rows.scale), 0, last.nodes, v)
        squares = fma(residual, residual, squares)
    accumulate(numbers(sums[1]), squares)


@routine
def measure(
    net: Net,
    weights: Vec,
    rows: Rows,
    batch: Batch | None,
    fold: Vec,
    used: Vec,
    held: bool,
    sums: np.ndarray,
) -> None:
    """The error of these weights on each member's training rows or, if ``held``, on its own fold."""
    if batch is None:
        for row in range(len(rows.x)):
            active = _counts(rows, row, fold, used, held)
            if any_positive(active):
                forward(net, weights, numbers(rows.x), row)
                _add_errors(net, rows, row, active, held, sums)
    else:
        order = rows.numbers
        while len(order):
            taken, passed = _take(rows, order, batch, fold, used, held)
            order = order[passed:]
            forward_rows(net, weights, batch, taken)
            for k in range(taken):
                row = batch.rows[k]
                _add_errors(of_row(net, k), rows, row, _counts(rows, row, fold, used, held), held, sums)


@routine
def validate(net: Net, weights: Vec, rows: Rows, sums: np.ndarray) -> None:
    """The error of these weights on each member's own fold."""
    zero = net.zero
    for row in range(len(rows.held)):
        forward(net, weights, vectors(rows.held_x, zero), row)
        active = broadcast(zero, vectors(rows.held, zero), row)
        accumulate(numbers(sums), compare(net, vectors(rows.held_t, zero), row, active) * active)
