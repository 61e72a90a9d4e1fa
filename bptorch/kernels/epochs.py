"""A block of epochs for a group of members: ``ManualSGD.end_epoch`` and ``Progress.end_epoch``, compiled."""

import math
from typing import NamedTuple

import numpy as np

from bptorch.compiling import inline, routine
from bptorch.kernels.passes import Net, Step, header
from bptorch.kernels.sweeps import Rows, learn, measure, validate
from bptorch.kernels.vectors import (
    Vec,
    accumulate,
    fma,
    if_less,
    members_in,
    nodes_in,
    numbers,
    spread,
    vectors,
)
from bptorch.settings import RATE_RULES
from bptorch.solvers.order import shuffle
from bptorch.solvers.progress import SMALLEST_RATE, Stop, StopRule
from bptorch.solvers.rate_rules import GROWTH, PRINTED_MARGIN, SHRINKAGE

GUARDED, PRINTED, MULTIPLICATIVE = (
    RATE_RULES.index(name) for name in ("guarded", "printed", "multiplicative")
)


class Recipe(NamedTuple):
    batch: int
    shuffle: bool
    seed: int
    momentum: float
    rule: int
    adapt_step: float
    tolerance: float
    has_goal: bool
    stop: StopRule


class Ledger(NamedTuple):
    """One entry a member. From ``stop`` on, these are the buffers of ``Progress``."""

    fold: np.ndarray
    train_count: np.ndarray
    held_count: np.ndarray
    rate: np.ndarray
    output_rate: np.ndarray
    error: np.ndarray
    stop: np.ndarray
    epochs: np.ndarray
    patience: np.ndarray
    waited: np.ndarray
    mark: np.ndarray
    averaged: np.ndarray
    kept_error: np.ndarray
    goal: np.ndarray
    enough: np.ndarray
    ceiling: np.ndarray


class Memory(NamedTuple):
    table: np.ndarray
    weights: (
        np.ndarray
    )  # (5, slots, members): the weights, ΔW, their average, the kept ones, the epoch's first
    nodes: np.ndarray  # (3, slots, members): the mask, O, δ
    dials: np.ndarray  # (4, members): where per-member values are put to become vectors
    sums: np.ndarray  # (2, lanes)
    order: np.ndarray  # (rows,)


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
def _blend(net: Net, target: Vec, source: Vec, share: Vec) -> None:
    """Move each member's ``target`` this share of the way to ``source``, with 0 and 1 exact despite NaN."""
    for v in range(header(net)[3]):
        mixed = if_less(share, 1.0, fma(share, source[v], (1.0 - share) * target[v]), source[v])
        target[v] = if_less(0.0, share, mixed, target[v])


@inline
def _adapt(recipe: Recipe, ledger: Ledger, m: int, error: float) -> bool:
    """Set one member's next rate, and say whether its epoch must be undone."""
    rate, previous, rule = ledger.rate[m], ledger.error[m], recipe.rule
    change = (error - previous) / error
    change = 0.0 if math.isnan(change) else change
    undo = rule in (GUARDED, MULTIPLICATIVE) and not error <= recipe.tolerance * previous
    if undo:
        rate *= 0.5 if rule == GUARDED else SHRINKAGE
    elif rule == GUARDED:
        rate = min(max(rate - recipe.adapt_step * max(change, -1.0), rate / 2), 1.0)
    elif rule == PRINTED:
        rate = min(max(rate + recipe.adapt_step * change, PRINTED_MARGIN), 1 - PRINTED_MARGIN)
    elif rule == MULTIPLICATIVE and error < previous:
        rate = min(rate * GROWTH, 1.0)
    ledger.output_rate[m] *= rate / ledger.rate[m]
    ledger.rate[m], ledger.error[m] = rate, error
    return undo


@inline
def _book(rule: StopRule, ledger: Ledger, m: int, watched: float, reached: bool) -> bool:
    """Decide whether a sound member goes on, and say whether its averaged weights are to be kept."""
    keep = reached or watched < ledger.kept_error[m] or not rule.early
    if keep:
        ledger.kept_error[m] = watched
    ledger.waited[m] += 1
    if watched < ledger.mark[m] * (1 - rule.min_gain) - rule.min_fall:
        ledger.mark[m], ledger.waited[m] = watched, 0
    if reached:
        ledger.stop[m] = Stop.GOAL.value
    elif ledger.waited[m] >= ledger.patience[m] or watched <= ledger.enough[m]:
        ledger.stop[m] = Stop.PATIENCE.value
    elif ledger.rate[m] < SMALLEST_RATE:
        ledger.stop[m] = Stop.STALLED.value
    elif ledger.epochs[m] >= rule.max_epochs:
        ledger.stop[m] = Stop.MAX_EPOCHS.value
    return keep


def train_block(
    zero: Vec, memory: Memory, rows: Rows, ledger: Ledger, recipe: Recipe, clock: int, curves: np.ndarray
) -> int:
    """Run up to ``len(curves)`` epochs, and return how many. ``curves`` is (epochs, members, 3)."""
    w, nodes, sums, dials = memory.weights, memory.nodes, memory.sums, memory.dials
    weights, steps, start = vectors(w[0], zero), vectors(w[1], zero), vectors(w[4], zero)
    average, kept = vectors(w[2], zero), vectors(w[3], zero)
    mask, signals, deltas = vectors(nodes[0], zero), vectors(nodes[1], zero), vectors(nodes[2], zero)
    net = Net(zero, numbers(memory.table), steps, signals, deltas, mask)
    members, size, dial = len(ledger.stop), header(net)[3], vectors(dials, zero)
    for m in range(members):
        dials[0, m] = ledger.fold[m]
    fold, validates = spread(zero, dial, 0), ledger.held_count[0] > 0
    no = np.bool_(False)  # a literal would make numba compile ``measure`` twice

    for epoch in range(len(curves)):
        running = 0
        for m in range(members):
            dials[0, m] = ledger.stop[m] == Stop.RUNNING.value
            dials[1, m], dials[2, m] = ledger.rate[m], ledger.output_rate[m]
            running += ledger.stop[m] == Stop.RUNNING.value
        if not running:
            return epoch

        # Learn.
        if recipe.shuffle:
            shuffle(memory.order, recipe.seed, clock + epoch)
        for v in range(size):
            start[v] = weights[v]
        pace = Step(
            spread(zero, dial, 1), spread(zero, dial, 2), zero + recipe.momentum, spread(zero, dial, 0)
        )
        _clear(sums)
        learn(net, weights, rows, memory.order, recipe.batch, fold, pace, sums)
        if recipe.batch == len(rows.x):  # a single batch's summed error describes the weights before its step
            _clear(sums)
            measure(net, weights, rows, fold, pace.move, no, sums)
        poison = zero  # NaN for a member with a weight that is not finite
        for v in range(size):
            poison = fma(weights[v], 0.0, poison)
        accumulate(numbers(sums), poison)

        # Adapt the rate, and undo.
        undone = 0
        for m in range(members):
            error = _total(zero, sums, 0, m) / ledger.train_count[m]
            dials[3, m] = dials[0, m] > 0 and _adapt(recipe, ledger, m, error)
            undone += dials[3, m] > 0
        if undone:
            undo = spread(zero, dial, 3)
            _blend(net, weights, start, undo)
            for v in range(size):
                steps[v] = if_less(0.0, undo, 0.0, steps[v])
            _clear(sums)
            measure(net, weights, rows, fold, pace.move, no, sums)

        # Average.
        for m in range(members):
            dials[1, m] = 0
            if dials[3, m]:
                ledger.error[m] = _total(zero, sums, 0, m) / ledger.train_count[m]
            if dials[0, m]:
                ledger.epochs[m] += 1
                curves[epoch, m, 0], curves[epoch, m, 2] = ledger.error[m], ledger.rate[m]
                if ledger.error[m] <= ledger.ceiling[m]:
                    ledger.averaged[m] += 1
                    dials[1, m] = max(2 / (ledger.averaged[m] + 1), 1 - recipe.stop.average)
                else:
                    ledger.stop[m] = Stop.DIVERGED.value
        _blend(net, average, weights, spread(zero, dial, 1))

        # Validate, keep and stop.
        _clear(sums)
        if recipe.has_goal:
            measure(net, average, rows, fold, pace.move, no, sums)
            _clear(sums[0])
        if len(rows.held):
            validate(net, average, rows, sums)
        elif validates:
            measure(net, average, rows, fold, pace.move, validates, sums)
        for m in range(members):
            dials[2, m] = 0
            if dials[1, m]:
                watched = ledger.error[m]
                if validates:
                    watched = curves[epoch, m, 1] = _total(zero, sums, 0, m) / ledger.held_count[m]
                reached = recipe.has_goal and _total(zero, sums, 1, m) <= ledger.goal[m]
                dials[2, m] = _book(recipe.stop, ledger, m, watched, reached)
        _blend(net, kept, average, spread(zero, dial, 2))
    return len(curves)
