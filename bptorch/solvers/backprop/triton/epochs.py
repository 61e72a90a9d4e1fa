"""The kernel: a block of epochs, one program per member."""

from typing import NamedTuple

import triton
import triton.language as tl

from .by_batch import learn_batches, measure_batches
from .by_row import learn_rows, measure_rows
from .memory import Network, Table, clear, copy, finite, mix, shrink
from .rules import RUNNING, MemberState, Settings, adapt, double, record_epoch


class Memory(NamedTuple):
    """Pointers to (members, slots)."""

    weights: tl.tensor
    steps: tl.tensor
    average: tl.tensor
    kept: tl.tensor
    masks: tl.tensor
    before: tl.tensor  # the weights at the start of the epoch; an undo restores these


class Rows(NamedTuple):
    cells: tl.tensor  # as in ``Table``
    scale: tl.tensor
    orders: tl.tensor  # (epochs, rows), or (1, rows) when they are not shuffled
    plain: tl.tensor  # (rows,): 0, 1, 2...
    by_fold: tl.tensor  # (folds, rows of the longest fold)


@triton.jit
def _learn(
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    batch: tl.tensor,
    stretch: tl.tensor,
    state: MemberState,
    settings: Settings,
    plan: tl.constexpr,
) -> tl.tensor:
    """One epoch's updates. The weights shrink after each ``stretch`` of rows. Returns the summed error."""
    dtype: tl.constexpr = fold.dtype
    rate = tl.load(state.rate + tl.program_id(0)).to(dtype)
    output_rate = tl.load(state.output_rate + tl.program_id(0)).to(dtype)
    momentum = tl.load(settings.momentum).to(dtype)
    lasso = tl.load(settings.lasso).to(dtype)
    decay = tl.load(settings.decay).to(dtype)
    errors = tl.full((), 0, tl.float64)
    for first in range(0, count, stretch):
        length = tl.minimum(stretch, count - first)
        rows = order + first
        if plan.rows == 1:
            errors += learn_rows(network, table, rows, length, fold, rate, output_rate, momentum, plan)
        else:
            errors += learn_batches(
                network, table, rows, length, fold, batch, rate, output_rate, momentum, plan
            )
        if lasso + decay > 0:
            summed_rate = rate * tl.cdiv(length, batch)
            shrink(network, summed_rate * lasso, summed_rate * decay, plan)
    return errors


@triton.jit
def _measure(
    slots: tl.tensor,
    network: Network,
    table: Table,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    plan: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The summed error of the weights in ``slots``, and Σ(t - O)² in the target's units."""
    if plan.rows == 1:
        errors, squares = measure_rows(slots, network, table, order, count, fold, plan)
    else:
        errors, squares = measure_batches(slots, network, table, order, count, fold, plan)
    return errors, squares


@triton.jit(
    do_not_specialize=[
        *("epochs", "count", "chunks", "batch", "stretch"),
        *("order_stride", "fold_stride", "trail_stride"),
    ]
)
def train_block(
    memory: Memory,
    rows: Rows,
    state: MemberState,
    settings: Settings,
    curves: tl.tensor,
    trail: tl.tensor,
    trail_stride: tl.tensor,
    epochs: tl.tensor,
    count: tl.tensor,
    chunks: tl.tensor,
    batch: tl.tensor,
    stretch: tl.tensor,
    order_stride: tl.tensor,
    fold_stride: tl.tensor,
    plan: tl.constexpr,
) -> None:
    """Train on ``count`` rows for up to ``epochs`` epochs. ``curves`` is (epochs, members, 3).

    ``trail`` gets the averaged weights after each epoch, unless its stride is 0.
    """
    member = tl.program_id(0)
    slots = plan.starts[0] + chunks * plan.chunk_slots
    offset = member.to(tl.int64) * slots
    weights = memory.weights + offset
    average = memory.average + offset
    network = Network(weights, memory.steps + offset, memory.masks + offset, chunks)
    table = Table(rows.cells, plan.input_column + chunks * plan.features, rows.scale)
    dtype: tl.constexpr = rows.cells.dtype.element_ty
    plain = rows.plain
    fold = tl.load(state.fold + member).to(dtype)
    held = tl.load(state.held_count + member).to(tl.int32)

    for epoch in tl.range(epochs, disable_licm=True):  # hoisted values would crowd the registers
        if tl.load(state.stop + member) == RUNNING:
            # Train.
            copy(weights, memory.before + offset, slots, plan)
            order = rows.orders + epoch * order_stride
            errors = _learn(network, table, order, count, fold, batch, stretch, state, settings, plan)
            if batch == count:  # a single batch's summed error describes the weights before its step
                errors = _measure(weights, network, table, plain, count, fold, plan)[0]
            error = tl.where(finite(weights, slots, plan), errors / (count - held), double(float("inf")))

            # Adapt the rate, and undo.
            adapted, undo = adapt(state, settings, member, error, tl.constexpr(plan.rule))
            if undo:
                copy(memory.before + offset, weights, slots, plan)
                clear(network.steps, slots, plan)
                error = _measure(weights, network, table, plain, count, fold, plan)[0] / (count - held)
            tl.store(state.error + member, error)

            # Average.
            healthy = error <= tl.load(state.divergence_error + member)
            if healthy:
                averaged = (tl.load(state.averaged + member) + 1).to(tl.float64)
                fraction = tl.maximum(2 / (averaged + 1), 1 - tl.load(settings.average)).to(dtype)
                mix(weights, average, fraction, slots, plan)
            if trail_stride > 0:
                copy(average, trail + epoch * trail_stride + offset, slots, plan)

            # Validate, keep and stop.
            curve = curves + (epoch * tl.num_programs(0) + member) * 3
            watched = error
            goal = tl.load(state.goal + member)
            if held > 0:
                held_rows = rows.by_fold + fold.to(tl.int64) * fold_stride
                watched = _measure(average, network, table, held_rows, held, -1.0, plan)[0] / held
                tl.store(curve + 1, watched)
            reached = goal >= 0
            if reached:
                reached = _measure(average, network, table, plain, count, fold, plan)[1] <= goal
            if record_epoch(state, settings, member, healthy, adapted, watched, reached):
                copy(average, memory.kept + offset, slots, plan)
            tl.store(curve, error)
            tl.store(curve + 2, adapted)
            tl.debug_barrier()
