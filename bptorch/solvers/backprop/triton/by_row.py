"""Passes over single rows, with the weights and ΔW in registers.

``order`` lists ``count`` rows of the table, and those of ``fold`` are skipped. Layer ``l`` has its inputs
along axis ``l % 2`` of its tile and its nodes along the other axis.
"""

import triton
import triton.language as tl

from .functions import activate, compare, through_slope
from .memory import Network, Table
from .tiles import Tiles, entries, pointers, total


@triton.jit
def _load(slots: tl.tensor, plan: tl.constexpr) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(2 * plan.layers):
        tiles += (tl.load(pointers(slots, plan, i)),)
    return tiles


@triton.jit
def _store(slots: tl.tensor, tiles: Tiles, plan: tl.constexpr) -> None:
    for i in tl.static_range(2 * plan.layers):
        tl.store(pointers(slots, plan, i), tiles[i])


@triton.jit
def _times_plus(factor: tl.tensor, given: Tiles, offsets: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(given)):
        tiles += (tl.fma(factor, given[i], offsets[i]),)
    return tiles


@triton.jit
def _add(left: Tiles, right: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(left)):
        tiles += (left[i] + right[i],)
    return tiles


@triton.jit
def _forward(
    weights: Tiles, masks: Tiles, row: tl.tensor, plan: tl.constexpr
) -> tuple[Tiles, tl.tensor, tl.tensor]:
    """The row's inputs and each layer's outputs (eq. 1 and 2), t - O, and the row's weighted error."""
    last: tl.constexpr = plan.layers - 1
    activation: tl.constexpr = plan.activation
    output: tl.constexpr = plan.output
    signals: Tiles = (tl.load(row + plan.input_column + tl.arange(0, plan.features)[:, None]),)
    targets = tl.load(entries(row, plan, 2 * last + 1))
    for layer in tl.static_range(last):
        hidden = tl.sum(weights[2 * layer] * signals[layer], layer % 2, keep_dims=True)
        signals += (activate(hidden + weights[2 * layer + 1], masks[2 * layer + 1], activation),)
    net = tl.sum(weights[2 * last] * signals[last], last % 2, keep_dims=True) + weights[2 * last + 1]
    out, residual, errors = compare(net, masks[2 * last + 1], targets, output, 1 - last % 2)
    signals += (out,)
    return signals, residual, total(errors) * tl.load(row + plan.fold_column + 1)


@triton.jit
def _backward(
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
    delta = through_slope(residual, signals[last + 1], masks[2 * last + 1], output)
    pull = output_rate * delta
    descent: Tiles = (pull * signals[last], pull)
    for layer in tl.static_range(last - 1, -1, -1):
        upstream = tl.sum(delta * weights[2 * layer + 2], layer % 2, keep_dims=True)
        delta = through_slope(upstream, signals[layer + 1], masks[2 * layer + 1], activation)
        pull = rate * delta
        descent = (pull * signals[layer], pull) + descent  # noqa: RUF005  Triton has no * in tuples
    return descent


@triton.jit
def learn_rows(
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    rate: tl.tensor,
    output_rate: tl.tensor,
    momentum: tl.tensor,
    plan: tl.constexpr,
) -> tl.tensor:
    """Eq. 5 for each row. Returns the sum of the rows' errors."""
    weights = _load(network.weights, plan)
    steps = _load(network.steps, plan)
    masks = _load(network.masks, plan)
    errors = tl.full((), 0, tl.float64)
    for place in range(count):
        row = table.cells + tl.load(order + place).to(tl.int64) * table.columns
        if tl.load(row + plan.fold_column) != fold:
            signals, residual, error = _forward(weights, masks, row, plan)
            residual *= tl.load(row + plan.fold_column + 1)
            descent = _backward(weights, masks, signals, residual, rate, output_rate, plan)
            steps = _times_plus(momentum, steps, descent)
            weights = _add(weights, steps)
            errors += error
    tl.debug_barrier()
    _store(network.weights, weights, plan)
    _store(network.steps, steps, plan)
    tl.debug_barrier()
    return errors


@triton.jit
def measure_rows(
    slots: tl.tensor,
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    plan: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    weights = _load(slots, plan)
    masks = _load(network.masks, plan)
    units = tl.load(entries(table.scale, plan, 2 * plan.layers - 1))
    errors = tl.full((), 0, tl.float64)
    squares = tl.full((), 0, tl.float64)
    for place in range(count):
        row = table.cells + tl.load(order + place).to(tl.int64) * table.columns
        if tl.load(row + plan.fold_column) != fold:
            _signals, residual, error = _forward(weights, masks, row, plan)
            errors += error
            squares += total((residual * units) * (residual * units))
    return errors, squares
