"""A block of epochs for a group of members: ``ManualSGD.end_epoch`` and ``Progress.end_epoch``, compiled."""

import math
from typing import NamedTuple

import numpy as np

from bptorch.nn.rate_rules import GROWTH, PRINTED_MARGIN, SHRINKAGE
from bptorch.settings import RATE_RULES
from bptorch.solvers import stopping
from bptorch.solvers.backprop.compiling import inline, routine
from bptorch.solvers.backprop.order import shuffle
from bptorch.solvers.progress import SMALLEST_RATE, Stop, StopRule

from .batches import Batch
from .passes import Net, Step, header
from .sweeps import Rows, learn, measure, shrink, validate
from .vectors import (
    Vec,
    accumulate,
    any_positive,
    broadcast,
    fma,
    if_less,
    members_in,
    nodes_in,
    numbers,
    vectors,
)

GUARDED, PRINTED, MULTIPLICATIVE = (
    RATE_RULES.index(name) for name in ("guarded", "printed", "multiplicative")
)
# The rows of ``Memory.scalars``, where a value for each member is put to become a vector.
FOLD, RUNNING, RATE, OUTPUT_RATE, UNDO, FRACTION, KEEP, SCALARS = range(8)


class Settings(NamedTuple):
    batch: int
    stretch: int  # the rows between two shrinkages
    shuffle: bool
    seed: int
    rule: int
    has_goal: bool
    pooled: bool
    stop: StopRule
    momentum: float
    adapt_step: float
    tolerance: float
    lasso: float  # for each update, divided by the rate
    decay: float


class MemberState(NamedTuple):
    """One entry per member. From ``stop`` on, these are the buffers of ``Progress``."""

    fold: np.ndarray
    train_count: np.ndarray
    held_count: np.ndarray
    rate: np.ndarray
    output_rate: np.ndarray
    error: np.ndarray
    stop: np.ndarray
    epochs: np.ndarray
    patience: np.ndarray
    wait_count: np.ndarray
    best_error: np.ndarray
    averaged: np.ndarray
    kept_error: np.ndarray
    goal: np.ndarray
    target_error: np.ndarray
    divergence_error: np.ndarray


class Flat(NamedTuple):
    """Where a group's weights come from, and go back to."""

    weights: np.ndarray  # (4, the ensemble's members, parameters): the first four of ``Memory.weights``
    members: np.ndarray  # the positions of the group's members in the ensemble
    slots: np.ndarray  # the slot of each parameter


class Memory(NamedTuple):
    table: np.ndarray
    weights: np.ndarray  # (5, slots, members): W, ΔW, the average, the kept W, W at the epoch's start
    nodes: np.ndarray  # (3, rows of a batch, slots, members): the mask, O, δ
    batch: Batch | None
    scalars: np.ndarray  # (SCALARS, members)
    sums: np.ndarray  # (2, lanes)
    order: np.ndarray  # (rows,)
    trail: np.ndarray  # (epochs, slots, members): the average after each epoch; or no epochs


@inline
def _total(zero: Vec, sums: np.ndarray, which: int, member: int) -> float:
    total = 0.0
    for node in range(nodes_in(zero)):
        total += sums[which, node * members_in(zero) + member]
    return total


@routine
def _clear(sums: np.ndarray) -> None:
    for lane in range(sums.size):
        numbers(sums)[lane] = 0.0


@routine
def _copy(net: Net, target: Vec, source: Vec) -> None:
    for v in range(header(net)[3]):
        target[v] = source[v]


@routine
def _blend(net: Net, target: Vec, source: Vec, fraction: Vec) -> None:
    """Move each member's ``target`` this fraction of the way to ``source``.

    Fractions of 0 and 1 are exact, even if the other value is NaN.
    """
    for v in range(header(net)[3] if any_positive(fraction) else 0):
        mixed = if_less(fraction, 1.0, fma(fraction, source[v], (1.0 - fraction) * target[v]), source[v])
        target[v] = if_less(0.0, fraction, mixed, target[v])


@inline
def _adapt(settings: Settings, state: MemberState, m: int, error: float) -> bool:
    """Set one member's next rate, and say whether its epoch must be undone."""
    rate = state.rate[m]
    previous = state.error[m]
    rule = settings.rule
    change = (error - previous) / error
    change = 0.0 if math.isnan(change) else change
    undo = rule in (GUARDED, MULTIPLICATIVE) and not error <= settings.tolerance * previous
    if undo:
        rate *= 0.5 if rule == GUARDED else SHRINKAGE
    elif rule == GUARDED:
        rate = min(max(rate - settings.adapt_step * max(change, -1.0), rate / 2), 1.0)
    elif rule == PRINTED:
        rate = min(max(rate + settings.adapt_step * change, PRINTED_MARGIN), 1 - PRINTED_MARGIN)
    elif rule == MULTIPLICATIVE and error < previous:
        rate = min(rate * GROWTH, 1.0)
    state.output_rate[m] *= rate / state.rate[m]
    state.rate[m] = rate
    state.error[m] = error
    return undo


_assess_epoch = inline(stopping.assess_epoch)
_stop_reason = inline(stopping.stop_reason)


@inline
def _record_epoch(settings: Settings, state: MemberState, m: int, watched: float, reached: bool) -> bool:
    """Decide whether a healthy member continues, and say whether its averaged weights are to be kept."""
    rule = settings.stop
    keep = False
    out_of_patience = False
    if not settings.pooled:
        keep, gained, state.wait_count[m] = _assess_epoch(
            watched,
            state.kept_error[m],
            state.best_error[m],
            state.wait_count[m],
            rule.early,
            rule.min_gain,
            rule.min_fall,
        )
        keep |= reached
        if keep:
            state.kept_error[m] = watched
        if gained:
            state.best_error[m] = watched
        out_of_patience = state.wait_count[m] >= state.patience[m] or watched <= state.target_error[m]
    ending = Stop.STALLED.value if state.rate[m] < SMALLEST_RATE else Stop.RUNNING.value
    state.stop[m] = _stop_reason(True, reached, out_of_patience, ending, state.epochs[m] >= rule.max_epochs)
    return keep


@routine
def _exchange(flat: Flat, packed: np.ndarray, inwards: bool) -> None:
    for kind in range(len(flat.weights)):
        for m in range(len(flat.members)):
            parameters = flat.weights[kind, flat.members[m]]
            for place in range(len(parameters)):
                if inwards:
                    packed[kind, flat.slots[place], m] = parameters[place]
                else:
                    parameters[place] = packed[kind, flat.slots[place], m]


def train_block(
    zero: Vec,
    flat: Flat,
    memory: Memory,
    rows: Rows,
    state: MemberState,
    settings: Settings,
    clock: int,
    curves: np.ndarray,
) -> int:
    """Run up to ``len(curves)`` epochs, and return how many. ``curves`` is (epochs, members, 3)."""
    w, nodes, sums, scalars = memory.weights, memory.nodes, memory.sums, memory.scalars
    weights = vectors(w[0], zero)
    steps = vectors(w[1], zero)
    start = vectors(w[4], zero)
    average = vectors(w[2], zero)
    kept = vectors(w[3], zero)
    mask = vectors(nodes[0], zero)
    signals = vectors(nodes[1], zero)
    deltas = vectors(nodes[2], zero)
    net = Net(zero, numbers(memory.table), steps, signals, deltas, mask)
    members = len(state.stop)
    size = header(net)[3]
    lanes = vectors(scalars, zero)
    for m in range(members):
        scalars[FOLD, m] = state.fold[m]
    fold = broadcast(zero, lanes, FOLD)
    validates = state.held_count[0] > 0
    training = np.bool_(False)  # a literal would make numba compile ``measure`` twice
    done = 0
    _exchange(flat, w, np.bool_(True))

    for epoch in range(len(curves)):
        running = 0
        for m in range(members):
            scalars[RUNNING, m] = state.stop[m] == Stop.RUNNING.value
            scalars[RATE, m], scalars[OUTPUT_RATE, m] = state.rate[m], state.output_rate[m]
            running += state.stop[m] == Stop.RUNNING.value
        if not running:
            break
        done += 1

        # Train.
        if settings.shuffle:
            shuffle(memory.order, settings.seed, clock + epoch)
        _copy(net, start, weights)
        rates = broadcast(zero, lanes, RATE), broadcast(zero, lanes, OUTPUT_RATE)
        step = Step(rates[0], rates[1], zero + settings.momentum, broadcast(zero, lanes, RUNNING))
        _clear(sums)
        for first in range(0, len(rows.x), settings.stretch):
            order = memory.order[first : first + settings.stretch]
            learn(net, weights, rows, order, memory.batch, settings.batch, fold, step, sums)
            if settings.lasso or settings.decay:
                summed_rate = step.rate * step.move * ((len(order) - 1) // settings.batch + 1)
                shrink(net, weights, summed_rate * settings.lasso, summed_rate * settings.decay)
        # A single batch's summed error describes the weights before its step.
        if settings.batch == len(rows.x):
            _clear(sums)
            measure(net, weights, rows, memory.batch, fold, step.move, training, sums)
        for v in range(size):  # a weight that is not finite makes its member's error NaN
            if any_positive(if_less(weights[v] * 0.0, 1.0, 0.0, 1.0)):
                accumulate(numbers(sums), weights[v] * 0.0)

        # Adapt the rate, and undo.
        undone = 0
        for m in range(members):
            error = _total(zero, sums, 0, m) / state.train_count[m]
            scalars[UNDO, m] = scalars[RUNNING, m] > 0 and _adapt(settings, state, m, error)
            undone += scalars[UNDO, m] > 0
        if undone:
            undo = broadcast(zero, lanes, UNDO)
            _blend(net, weights, start, undo)
            for v in range(size):
                steps[v] = if_less(0.0, undo, 0.0, steps[v])
            _clear(sums)
            measure(net, weights, rows, memory.batch, fold, step.move, training, sums)

        # Average.
        for m in range(members):
            scalars[FRACTION, m] = 0
            if scalars[UNDO, m]:
                state.error[m] = _total(zero, sums, 0, m) / state.train_count[m]
            if scalars[RUNNING, m]:
                state.epochs[m] += 1
                curves[epoch, m, 0] = state.error[m]
                curves[epoch, m, 2] = state.rate[m]
                if state.error[m] <= state.divergence_error[m]:
                    state.averaged[m] += 1
                    scalars[FRACTION, m] = max(2 / (state.averaged[m] + 1), 1 - settings.stop.average)
                else:
                    state.stop[m] = Stop.DIVERGED.value
        _blend(net, average, weights, broadcast(zero, lanes, FRACTION))
        if len(memory.trail):
            _copy(net, vectors(memory.trail[epoch], zero), average)

        # Validate, keep and stop.
        _clear(sums)
        if settings.has_goal:
            measure(net, average, rows, memory.batch, fold, step.move, training, sums)
            _clear(sums[0])
        if len(rows.held):
            validate(net, average, rows, sums)
        elif validates:
            measure(net, average, rows, memory.batch, fold, step.move, validates, sums)
        for m in range(members):
            scalars[KEEP, m] = 0
            if scalars[FRACTION, m]:
                watched = state.error[m]
                if validates:
                    watched = curves[epoch, m, 1] = _total(zero, sums, 0, m) / state.held_count[m]
                reached = settings.has_goal and _total(zero, sums, 1, m) <= state.goal[m]
                scalars[KEEP, m] = _record_epoch(settings, state, m, watched, reached)
        _blend(net, kept, average, broadcast(zero, lanes, KEEP))
    _exchange(flat, w, np.bool_(False))
    return done
