"""One member's decisions after an epoch, as ``rate_rules`` and ``Progress.end_epoch`` make them."""

from typing import NamedTuple

import triton
import triton.language as tl

from bptorch.solvers import progress, rate_rules
from bptorch.solvers.progress import Stop

RUNNING = tl.constexpr(Stop.RUNNING.value)
GOAL = tl.constexpr(Stop.GOAL.value)
PATIENCE = tl.constexpr(Stop.PATIENCE.value)
MAX_EPOCHS = tl.constexpr(Stop.MAX_EPOCHS.value)
STALLED = tl.constexpr(Stop.STALLED.value)
DIVERGED = tl.constexpr(Stop.DIVERGED.value)
SMALLEST_RATE = tl.constexpr(progress.SMALLEST_RATE)
PRINTED_MARGIN = tl.constexpr(rate_rules.PRINTED_MARGIN)
GROWTH, SHRINKAGE = tl.constexpr(rate_rules.GROWTH), tl.constexpr(rate_rules.SHRINKAGE)


class Recipe(NamedTuple):
    """Pointers to one number each, since Triton would round a float argument to float32.

    From ``max_epochs`` on, these are the fields of ``StopRule``.
    """

    momentum: tl.tensor
    adapt_step: tl.tensor
    tolerance: tl.tensor
    max_epochs: tl.tensor
    early: tl.tensor
    min_gain: tl.tensor
    min_fall: tl.tensor
    average: tl.tensor


class Ledger(NamedTuple):
    """Pointers to one entry a member. From ``stop`` on, these are the buffers of ``Progress``."""

    fold: tl.tensor
    held_count: tl.tensor
    rate: tl.tensor
    output_rate: tl.tensor
    error: tl.tensor
    stop: tl.tensor
    epochs: tl.tensor
    patience: tl.tensor
    waited: tl.tensor
    mark: tl.tensor
    averaged: tl.tensor
    kept_error: tl.tensor
    goal: tl.tensor
    enough: tl.tensor
    ceiling: tl.tensor


@triton.jit
def double(value: tl.constexpr) -> tl.tensor:
    """A constant in full precision; ``tl.minimum`` and comparisons would round a literal to float32."""
    return tl.full((), value, tl.float64)


@triton.jit
def adapt(
    ledger: Ledger, recipe: Recipe, member: tl.tensor, error: tl.tensor, rule: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Set the member's next rates. Returns the hidden layers', and whether the epoch must be undone."""
    rate, output_rate = tl.load(ledger.rate + member), tl.load(ledger.output_rate + member)
    previous, step = tl.load(ledger.error + member), tl.load(recipe.adapt_step)
    change = (error - previous) / error
    change = tl.where(change == change, change, 0)
    undo = ~(error < float("inf")) | (error > tl.load(recipe.tolerance) * previous)
    if rule == "guarded":  # eq. 6 with its sign turned, and bounded
        moved = tl.minimum(tl.maximum(rate - step * tl.maximum(change, -1.0), rate / 2), 1.0)
        adapted = tl.where(undo, rate / 2, moved)
    elif rule == "multiplicative":
        grown = tl.where(error < previous, tl.minimum(rate * GROWTH, 1.0), rate)
        adapted = tl.where(undo, rate * SHRINKAGE, grown)
    elif rule == "printed":  # eq. 6
        margin = double(PRINTED_MARGIN)
        adapted, undo = tl.minimum(tl.maximum(rate + step * change, margin), 1 - margin), False
    else:
        adapted, undo = rate, False

    tl.debug_barrier()
    tl.store(ledger.rate + member, adapted)
    tl.store(ledger.output_rate + member, output_rate * (adapted / rate))
    return adapted, undo


@triton.jit
def book(
    ledger: Ledger,
    recipe: Recipe,
    member: tl.tensor,
    sound: tl.tensor,
    rate: tl.tensor,
    watched: tl.tensor,
    reached: tl.tensor,
) -> tl.tensor:
    """Book the epoch and any reason to stop. Returns whether the averaged weights are to be kept."""
    epochs, averaged = tl.load(ledger.epochs + member) + 1, tl.load(ledger.averaged + member) + 1
    best, mark = tl.load(ledger.kept_error + member), tl.load(ledger.mark + member)
    keep = sound & (reached | (watched < best) | (tl.load(recipe.early) == 0))
    gained = sound & (watched < mark * (1 - tl.load(recipe.min_gain)) - tl.load(recipe.min_fall))
    waited = tl.where(gained, 0, tl.load(ledger.waited + member) + 1)
    weary = (waited >= tl.load(ledger.patience + member)) | (watched <= tl.load(ledger.enough + member))

    stop = tl.where(epochs >= tl.load(recipe.max_epochs), MAX_EPOCHS, RUNNING)
    stop = tl.where(rate < double(SMALLEST_RATE), STALLED, stop)  # later reasons take precedence
    stop = tl.where(weary, PATIENCE, stop)
    stop = tl.where(reached, GOAL, stop)
    stop = tl.where(sound, stop, DIVERGED)

    tl.debug_barrier()
    tl.store(ledger.epochs + member, epochs)
    tl.store(ledger.stop + member, stop)
    tl.store(ledger.averaged + member, averaged, mask=sound)
    tl.store(ledger.waited + member, waited, mask=sound)
    tl.store(ledger.mark + member, watched, mask=gained)
    tl.store(ledger.kept_error + member, watched, mask=keep)
    return keep
