"""Whole passes over the rows. Each leaves its sums in ``sums``, (2, lanes): the error and Σ(t - O)²."""

from typing import NamedTuple

import numpy as np

from bptorch.solvers.backprop.compiling import inline, routine

from .passes import Net, Step, backward, compare, forward, gather, header, span
from .vectors import (
    Vec,
    accumulate,
    any_positive,
    fma,
    if_less,
    numbers,
    spread,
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


@routine
def learn(
    net: Net, weights: Vec, rows: Rows, order: np.ndarray, batch: int, fold: Vec, step: Step, sums: np.ndarray
) -> None:
    """One epoch. ``step`` holds the two rates, the momentum, and which members are running."""
    x, t, places, total = numbers(rows.x), numbers(rows.t), numbers(order), numbers(sums)
    if batch == 1:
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
        return
    for start in range(0, len(order), batch):
        end, count = min(start + batch, len(order)), net.zero
        for place in range(start, end):
            count = count + _learns(rows, places[place], fold, step.move)
        share, moves = if_less(0.0, count, 1.0 / count, 0.0), if_less(0.0, count, 1.0, 0.0)
        keep = if_less(0.0, count, step.keep, 1.0)
        for place in range(start, end):
            row = places[place]
            active = _learns(rows, row, fold, step.move)
            if place < end - 1 and not any_positive(active):
                continue
            forward(net, weights, x, row)
            weight = spread(fold, numbers(rows.weight), row)
            accumulate(total, compare(net, t, row, active) * weight)
            weight = weight * share
            move = moves if place == end - 1 else net.zero
            backward(net, weights, x, row, Step(step.rate * weight, step.output_rate * weight, keep, move))
            keep = net.zero + 1.0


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
