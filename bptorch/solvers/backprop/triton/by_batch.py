"""Passes over batches, as matrix products. The weights and ΔW stay in memory, so inputs may be many.

``order`` lists ``count`` rows of the table, and those of ``fold`` are skipped. Signals are (rows, nodes).
"""

import triton
import triton.language as tl

from .functions import activate, compare, through_slope
from .memory import Network, Table
from .tiles import Tiles, entries, pointers, total


@triton.jit
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.dot(left, right, input_precision="ieee", out_dtype=left.dtype)


@triton.jit
def _batch(
    table: Table, order: tl.tensor, start: tl.tensor, end: tl.tensor, fold: tl.tensor, plan: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Pointers to the batch's rows, (rows, 1), and which of them count. The others are read as zeros."""
    places = start + tl.arange(0, plan.rows)[:, None]
    rows = table.cells + tl.load(order + places, places < end, 0).to(tl.int64) * table.columns
    return rows, (places < end) & (tl.load(rows + plan.fold_column) != fold)


@triton.jit
def _inputs(rows: tl.tensor, counts: tl.tensor, chunk: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    columns = plan.input_column + chunk * plan.features + tl.arange(0, plan.features)[None, :]
    return tl.load(rows + columns, counts, 0)


@triton.jit
def _forward(
    weights: tl.tensor, network: Network, rows: tl.tensor, counts: tl.tensor, plan: tl.constexpr
) -> tuple[Tiles, tl.tensor, tl.tensor]:
    """Each layer's outputs (eq. 1 and 2), t - O, and the sum of the rows' weighted errors."""
    last: tl.constexpr = plan.layers - 1
    activation: tl.constexpr = plan.activation
    output: tl.constexpr = plan.output
    net = tl.broadcast_to(tl.load(pointers(weights, plan, 1)), plan.rows, plan.shapes[1][1])
    for chunk in range(network.chunks):
        first = tl.load(pointers(weights + chunk * plan.chunk_slots, plan, 0))
        net += _product(_inputs(rows, counts, chunk, plan), first)
    signals: Tiles = ()
    for layer in tl.static_range(last):
        signals += (activate(net, tl.load(pointers(network.masks, plan, 2 * layer + 1)), activation),)
        net = _product(signals[layer], tl.load(pointers(weights, plan, 2 * layer + 2)))
        net += tl.load(pointers(weights, plan, 2 * layer + 3))
    targets = tl.load(rows + tl.arange(0, plan.fold_column)[None, :], counts, 0)
    out, residual, errors = compare(
        net, tl.load(pointers(network.masks, plan, 2 * last + 1)), targets, output, 1
    )
    signals += (out,)
    weighted = errors * tl.load(rows + plan.fold_column + 1)
    return signals, tl.where(counts, residual, 0), total(tl.where(counts, weighted, 0))


@triton.jit
def _deltas(network: Network, signals: Tiles, residual: tl.tensor, plan: tl.constexpr) -> Tiles:
    """Each layer's δ."""
    last: tl.constexpr = plan.layers - 1
    activation: tl.constexpr = plan.activation
    output: tl.constexpr = plan.output
    mask = tl.load(pointers(network.masks, plan, 2 * last + 1))
    deltas: Tiles = (through_slope(residual, signals[last], mask, output),)
    for layer in tl.static_range(last - 1, -1, -1):
        upstream = _product(deltas[0], tl.trans(tl.load(pointers(network.weights, plan, 2 * layer + 2))))
        mask = tl.load(pointers(network.masks, plan, 2 * layer + 1))
        delta = through_slope(upstream, signals[layer], mask, activation)
        deltas = (delta,) + deltas  # noqa: RUF005  Triton has no * in tuples
    return deltas


@triton.jit
def _update(
    network: Network,
    offset: tl.tensor,
    descent: tl.tensor,
    momentum: tl.tensor,
    plan: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Eq. 5 for one tile."""
    steps = pointers(network.steps + offset, plan, tile)
    weights = pointers(network.weights + offset, plan, tile)
    step = tl.fma(momentum, tl.load(steps), descent)
    tl.store(steps, step)
    tl.store(weights, tl.load(weights) + step)


@triton.jit
def learn_batches(
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    batch: tl.tensor,
    rate: tl.tensor,
    output_rate: tl.tensor,
    momentum: tl.tensor,
    plan: tl.constexpr,
) -> tl.tensor:
    """Eq. 5 for each batch. Returns the sum of the rows' errors."""
    layers: tl.constexpr = plan.layers
    errors = tl.full((), 0, tl.float64)
    for start in range(0, count, batch):
        rows, counts = _batch(table, order, start, tl.minimum(start + batch, count), fold, plan)
        trained_rows = total(counts.to(rate.dtype))
        if trained_rows > 0:
            signals, residual, error = _forward(network.weights, network, rows, counts, plan)
            residual *= tl.load(rows + plan.fold_column + 1) / trained_rows
            deltas = _deltas(network, signals, residual, plan)
            errors += error
            tl.debug_barrier()
            for layer in tl.static_range(layers):
                pull = deltas[layer] * (output_rate if layer == layers - 1 else rate)
                _update(network, 0, tl.sum(pull, 0, keep_dims=True), momentum, plan, 2 * layer + 1)
                if layer > 0:
                    descent = _product(tl.trans(signals[layer - 1]), pull)
                    _update(network, 0, descent, momentum, plan, 2 * layer)
                else:
                    for chunk in range(network.chunks):
                        first = _product(tl.trans(_inputs(rows, counts, chunk, plan)), pull)
                        _update(network, chunk * plan.chunk_slots, first, momentum, plan, 0)
            tl.debug_barrier()
    return errors


@triton.jit
def measure_batches(
    slots: tl.tensor,
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    plan: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    units = tl.load(entries(table.scale, plan, 2 * plan.layers - 1))
    errors = tl.full((), 0, tl.float64)
    squares = tl.full((), 0, tl.float64)
    for start in range(0, count, plan.rows):
        rows, counts = _batch(table, order, start, count, fold, plan)
        _signals, residual, error = _forward(slots, network, rows, counts, plan)
        errors += error
        squares += total((residual * units) * (residual * units))
    return errors, squares
