"""One member's decisions after an epoch, as ``rate_rules`` and ``Progress.end_epoch`` make them."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from bptorch.nn import rate_rules
from bptorch.solvers import progress, stopping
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


class Settings(NamedTuple):
    """Pointers to one number each, since Triton would round a float argument to float32.

    From ``max_epochs`` on, these are the fields of ``StopRule``.
    """

    momentum: tl.tensor
    adapt_step: tl.tensor
    tolerance: tl.tensor
    lasso: tl.tensor  # for each update, divided by the rate
    decay: tl.tensor
    pooled: tl.tensor
    max_epochs: tl.tensor
    early: tl.tensor
    min_gain: tl.tensor
    min_fall: tl.tensor
    average: tl.tensor


class MemberState(NamedTuple):
    """Pointers to one entry per member. From ``stop`` on, these are the buffers of ``Progress``."""

    fold: tl.tensor
    held_count: tl.tensor
    rate: tl.tensor
    output_rate: tl.tensor
    error: tl.tensor
    stop: tl.tensor
    epochs: tl.tensor
    patience: tl.tensor
    wait_count: tl.tensor
    best_error: tl.tensor
    averaged: tl.tensor
    kept_error: tl.tensor
    goal: tl.tensor
    target_error: tl.tensor
    divergence_error: tl.tensor


def _jitted(function: Callable[..., Any]) -> Any:
    """Compile the function with this module's globals, as Triton only reads ``tl.constexpr`` constants."""
    copy = FunctionType(function.__code__, globals())
    return triton.jit(copy)


assess_epoch = _jitted(stopping.assess_epoch)
stop_reason = _jitted(stopping.stop_reason)


@triton.jit
def double(value: tl.constexpr) -> tl.tensor:
    """A constant in full precision; ``tl.minimum`` and comparisons would round a literal to float32."""
    return tl.full((), value, tl.float64)


@triton.jit
def adapt(
    state: MemberState, settings: Settings, member: tl.tensor, error: tl.tensor, rule: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Set the member's next rates. Returns the hidden layers' rate, and whether the epoch must be undone."""
    rate, output_rate = tl.load(state.rate + member), tl.load(state.output_rate + member)
    previous = tl.load(state.error + member)
    step = tl.load(settings.adapt_step)
    change = (error - previous) / error
    change = tl.where(change == change, change, 0)
    undo = ~(error < float("inf")) | (error > tl.load(settings.tolerance) * previous)
    if rule == "guarded":  # eq. 6 with its sign reversed, and bounded
        moved = tl.minimum(tl.maximum(rate - step * tl.maximum(change, -1.0), rate / 2), 1.0)
        adapted = tl.where(undo, rate / 2, moved)
    elif rule == "multiplicative":
        grown = tl.where(error < previous, tl.minimum(rate * GROWTH, 1.0), rate)
        adapted = tl.where(undo, rate * SHRINKAGE, grown)
    elif rule == "printed":  # eq. 6
        margin = double(PRINTED_MARGIN)
        adapted = tl.minimum(tl.maximum(rate + step * change, margin), 1 - margin)
        undo = False
    else:
        adapted = rate
        undo = False

    tl.debug_barrier()
    tl.store(state.rate + member, adapted)
    tl.store(state.output_rate + member, output_rate * (adapted / rate))
    return adapted, undo


@triton.jit
def record_epoch(
    state: MemberState,
    settings: Settings,
    member: tl.tensor,
    healthy: tl.tensor,
    rate: tl.tensor,
    watched: tl.tensor,
    reached: tl.tensor,
) -> tl.tensor:
    """Record the epoch and any reason to stop. Returns whether the averaged weights are to be kept."""
    epochs = tl.load(state.epochs + member) + 1
    averaged = tl.load(state.averaged + member) + 1
    decides = healthy & (tl.load(settings.pooled) == 0)
    keep, gained, wait_count = assess_epoch(
        watched,
        tl.load(state.kept_error + member),
        tl.load(state.best_error + member),
        tl.load(state.wait_count + member),
        tl.load(settings.early),
        tl.load(settings.min_gain),
        tl.load(settings.min_fall),
    )
    keep = decides & (keep | reached)
    out_of_patience = (wait_count >= tl.load(state.patience + member)) | (
        watched <= tl.load(state.target_error + member)
    )
    ending = tl.where(rate < double(SMALLEST_RATE), STALLED, RUNNING)
    stop = stop_reason(
        healthy, reached, decides & out_of_patience, ending, epochs >= tl.load(settings.max_epochs)
    )

    tl.debug_barrier()
    tl.store(state.epochs + member, epochs)
    tl.store(state.stop + member, stop)
    tl.store(state.averaged + member, averaged, mask=healthy)
    tl.store(state.wait_count + member, wait_count, mask=decides)
    tl.store(state.best_error + member, watched, mask=decides & gained)
    tl.store(state.kept_error + member, watched, mask=keep)
    return keep
