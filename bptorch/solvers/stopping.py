"""The stopping rule, written once for every back end.

These functions use only operators. So they work on both numbers and tensors, and numba and Triton compile
them into their kernels. The arguments' annotations are strings, because Triton would try to resolve a name.
"""

from typing import Any

RUNNING, GOAL, PATIENCE, MAX_EPOCHS, CONVERGED, STALLED, DIVERGED = range(7)


def assess_epoch(
    watched: "Any",
    kept_error: "Any",
    best_error: "Any",
    wait_count: "Any",
    early: "Any",
    min_gain: "Any",
    min_fall: "Any",
) -> tuple[Any, Any, Any]:
    """Whether to keep the weights with this ``watched`` error, whether it is a gain, and the new wait."""
    keep = (watched < kept_error) | (early == 0)
    gained = watched < best_error * (1 - min_gain) - min_fall
    return keep, gained, (wait_count + 1) * (gained == 0)


def stop_reason(
    healthy: "Any", reached_goal: "Any", out_of_patience: "Any", ending: "Any", out_of_epochs: "Any"
) -> Any:
    """The first reason to stop that holds, in argument order. ``ending`` is the solver's, or RUNNING."""
    reason = ending + (ending == RUNNING) * (out_of_epochs * MAX_EPOCHS)
    reason = reason * (out_of_patience == 0) + out_of_patience * PATIENCE
    reason = reason * (reached_goal == 0) + reached_goal * GOAL
    return reason * healthy + (healthy == 0) * DIVERGED
