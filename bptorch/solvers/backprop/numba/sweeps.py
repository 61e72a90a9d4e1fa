"""Whole passes over the rows. Each leaves its sums in ``sums``, (2, lanes): the error and Σ(t - O)²."""

from typing import NamedTuple

import numpy as np

from bptorch.solvers.backprop.compiling import inline, routine

from .batches import MOST_ROWS, Batch, backward_rows, forward_rows, of_row
from .passes import Net, Step, backward, compare, forward, gather, header, span
from .products import copy_row
from .vectors import (
    Vec,
    accumulate,
    any_positive,
    fma,
    if_less,
    node_sum,
    numbers,
    spread,
    square_root,
    vectors,
)


class Rows(NamedTuple):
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
def _learns(rows: Rows, row: int, fold: Vec, running: Vec) -> Vec:
    """1 for the running members whose fold does not hold the row."""
    apart = spread(fold, numbers(rows.fold), row) - fold
    return if_less(0.0, apart * apart, running, 0.0)


@inline
def _learn_rows(
    net: Net, weights: Vec, rows: Rows, order: np.ndarray, fold: Vec, step: Step, sums: np.ndarray
) -> None:
    """An update for each row."""
    x, t, places, total = numbers(rows.x), numbers(rows.t), numbers(order), numbers(sums)
    for place in range(len(order)):
        row = places[place]
        active = _learns(rows, row, fold, step.move)
        if not any_positive(active):
            continue
        forward(net, weights, x, row)
        weight = spread(fold, numbers(rows.weight), row)
        accumulate(total, compare(net, t, row, active) * weight)
        keep = if_less(0.0, active, step.keep, 1.0)
        backward(net, weights, x, row, Step(step.rate * weight, step.output_rate * weight, keep, active))


@inline
def _weigh(net: Net, weight: Vec) -> None:
    """A function of its own, because numba drops a store through a pointer that is not from an argument."""
    last = span(net, header(net)[0] - 1)
    for v in range(last.signals, last.signals + last.width):
        net.deltas[v] = net.deltas[v] * weight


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
    for place in range(len(order)):
        count = count + _learns(rows, order[place], fold, step.move)
    share, moves = if_less(0.0, count, 1.0 / count, 0.0), if_less(0.0, count, 1.0, 0.0)
    keep, place = if_less(0.0, count, step.keep, 1.0), 0
    while place < len(order):
        taken = 0
        while place < len(order) and taken < MOST_ROWS:
            if any_positive(_learns(rows, order[place], fold, step.move)):
                batch.rows[taken] = order[place]
                copy_row(numbers(batch.x), taken, numbers(rows.x), order[place], rows.x.shape[1])
                taken += 1
            place += 1
        if not taken:
            break
        forward_rows(net, weights, batch, taken)
        for k in range(taken):
            own, row = of_row(net, k), batch.rows[k]
            weight, active = spread(fold, numbers(rows.weight), row), _learns(rows, row, fold, step.move)
            accumulate(numbers(sums), compare(own, numbers(rows.t), row, active) * weight)
            _weigh(own, weight)
        backward_rows(
            net, weights, batch, taken, Step(step.rate * share, step.output_rate * share, keep, moves)
        )
        keep = net.zero + 1.0
    for v in range(header(net)[3]):
        weights[v] = fma(moves, net.steps[v], weights[v])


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
    """Eq. 5 in batches of this ``size``. ``step`` has the rates, the momentum and who is running."""
    if batch is None:  # numba compiles only the branch that the type leads to
        _learn_rows(net, weights, rows, order, fold, step, sums)
    else:
        for at in range(0, len(order), size):
            _learn_batch(net, weights, rows, order[at : at + size], batch, fold, step, sums)


@routine
def shrink(net: Net, weights: Vec, lasso: Vec, decay: Vec) -> None:
    """As ``bptorch.nn.shrinkage.shrink``."""
    first, kept = span(net, 0), 1.0 / (decay + 1.0)
    for i in range(first.weights, first.weights + first.inputs):
        squares = net.zero
        for at in range(i, first.biases, first.inputs):
            squares = fma(weights[at], weights[at], squares)
        length = square_root(node_sum(squares))
        factor = if_less(length, lasso, 0.0, if_less(0.0, length, 1.0 - lasso / length, 1.0)) * kept
        for at in range(i, first.biases, first.inputs):
            weights[at] = weights[at] * factor
    for depth in range(1, header(net)[0]):
        layer = span(net, depth)
        for at in range(layer.weights, layer.biases):
            weights[at] = weights[at] * kept


@routine
def measure(net: Net, weights: Vec, rows: Rows, fold: Vec, used: Vec, held: bool, sums: np.ndarray) -> None:
    """The error of these weights on each member's training rows or, if ``held``, on its own fold."""
    last = span(net, header(net)[0] - 1)
    for row in range(len(rows.x)):
        active = _learns(rows, row, fold, used)
        active = used - active if held else active
        if not any_positive(active):
            continue
        forward(net, weights, numbers(rows.x), row)
        weight = spread(fold, numbers(rows.weight), row)
        accumulate(numbers(sums), compare(net, numbers(rows.t), row, active) * weight)
        squares = net.zero
        for v in range(0 if held else last.width):
            miss = net.deltas[last.signals + v] * gather(net, numbers(rows.scale), 0, last.nodes, v)
            squares = fma(miss, miss, squares)
        accumulate(numbers(sums[1]), squares)


@routine
def validate(net: Net, weights: Vec, rows: Rows, sums: np.ndarray) -> None:
    """The error of these weights on each member's own fold."""
    zero = net.zero
    for row in range(len(rows.held)):
        forward(net, weights, vectors(rows.held_x, zero), row)
        active = spread(zero, vectors(rows.held, zero), row)
        accumulate(numbers(sums), compare(net, vectors(rows.held_t, zero), row, active) * active)
