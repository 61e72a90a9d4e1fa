"""The kernel: a block of epochs, one program per member.

The weights and ΔW stay in registers. What is needed once per epoch stays in global memory, where one
thread writes what others read; the barriers order those accesses.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .rules import RUNNING, MemberState, Settings, adapt, double, record_epoch
from .sweeps import learn, measure, shrink
from .tiles import finite, load, store, times, times_plus, zeros


class Memory(NamedTuple):
    """Pointers to (members, ``Plan.slots``)."""

    weights: tl.tensor  # at the start of the current epoch; an undo restores these
    steps: tl.tensor
    average: tl.tensor
    kept: tl.tensor
    masks: tl.tensor


class Rows(NamedTuple):
    table: tl.tensor  # (rows, ``Plan.columns``)
    scale: tl.tensor  # (padded outputs,)
    orders: tl.tensor  # (epochs, rows), or (1, rows) when they are not shuffled
    plain: tl.tensor  # (rows,): 0, 1, 2...
    by_fold: tl.tensor  # (folds, rows of the longest fold)


@triton.jit(
    do_not_specialize=["epochs", "count", "batch", "stretch", "order_stride", "fold_stride", "trail_stride"]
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
    batch: tl.tensor,
    stretch: tl.tensor,
    order_stride: tl.tensor,
    fold_stride: tl.tensor,
    plan: tl.constexpr,
) -> None:
    """Train on ``count`` rows for up to ``epochs`` epochs. ``curves`` is (epochs, members, 3).

    The weights shrink after each ``stretch`` of rows.
    ``trail`` gets the averaged weights after each epoch, unless its stride is 0.
    """
    member = tl.program_id(0)
    offset = member.to(tl.int64) * plan.slots
    weights = load(memory.weights + offset, plan)
    steps = load(memory.steps + offset, plan)
    masks = load(memory.masks + offset, plan)
    dtype: tl.constexpr = rows.table.dtype.element_ty
    table = rows.table
    scale = rows.scale
    plain = rows.plain
    fold = tl.load(state.fold + member).to(dtype)
    held = tl.load(state.held_count + member).to(tl.int32)

    for epoch in tl.range(epochs, disable_licm=True):  # hoisted values would crowd the registers
        if tl.load(state.stop + member) == RUNNING:
            # Train.
            rate = tl.load(state.rate + member).to(dtype)
            output_rate = tl.load(state.output_rate + member).to(dtype)
            order = rows.orders + epoch * order_stride
            momentum = tl.load(settings.momentum).to(dtype)
            errors = tl.full((), 0, tl.float64)
            for first in range(0, count, stretch):
                length = tl.minimum(stretch, count - first)
                weights, steps, stretch_errors = learn(
                    weights,
                    steps,
                    masks,
                    table,
                    order + first,
                    length,
                    fold,
                    batch,
                    rate,
                    output_rate,
                    momentum,
                    plan,
                )
                errors += stretch_errors
                summed_rate = rate * tl.cdiv(length, batch)
                weights = shrink(
                    weights,
                    summed_rate * tl.load(settings.lasso).to(dtype),
                    summed_rate * tl.load(settings.decay).to(dtype),
                )
            if batch == count:  # a single batch's summed error describes the weights before its step
                errors = measure(weights, masks, table, plain, count, fold, scale, plan)[0]
            error = tl.where(finite(weights), errors / (count - held), double(float("inf")))

            # Adapt the rate, and undo.
            adapted, undo = adapt(state, settings, member, error, tl.constexpr(plan.rule))
            if undo:
                weights = load(memory.weights + offset, plan)
                steps = zeros(steps)
                error = measure(weights, masks, table, plain, count, fold, scale, plan)[0] / (count - held)
            else:
                store(memory.weights + offset, weights, plan)
            tl.store(state.error + member, error)

            # Average.
            healthy = error <= tl.load(state.divergence_error + member)
            average = load(memory.average + offset, plan)
            tl.debug_barrier()
            if healthy:
                averaged = (tl.load(state.averaged + member) + 1).to(tl.float64)
                fraction = tl.maximum(2 / (averaged + 1), 1 - tl.load(settings.average)).to(dtype)
                average = times_plus(fraction, weights, times(1 - fraction, average))
                store(memory.average + offset, average, plan)
            if trail_stride > 0:
                store(trail + epoch * trail_stride + offset, average, plan)

            # Validate, keep and stop.
            curve = curves + (epoch * tl.num_programs(0) + member) * 3
            watched = error
            goal = tl.load(state.goal + member)
            if held > 0:
                held_rows = rows.by_fold + fold.to(tl.int64) * fold_stride
                watched = measure(average, masks, table, held_rows, held, -1.0, scale, plan)[0] / held
                tl.store(curve + 1, watched)
            reached = goal >= 0
            if reached:
                reached = measure(average, masks, table, plain, count, fold, scale, plan)[1] <= goal
            if record_epoch(state, settings, member, healthy, adapted, watched, reached):
                store(memory.kept + offset, average, plan)
            tl.store(curve, error)
            tl.store(curve + 2, adapted)
            tl.debug_barrier()
    store(memory.steps + offset, steps, plan)
