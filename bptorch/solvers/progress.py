"""Each member's progress: its epochs, the weights to keep, and why it stopped."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bptorch.nn.mlp import MLP
from bptorch.solvers import stopping
from bptorch.solvers.objective import Objective

NEVER = 2**62  # a patience that never runs out
SMALLEST_RATE = 1e-12  # below this learning rate, training has stalled
DIVERGED_RATIO = 100.0  # an error this many times the starting error counts as divergence


def stored(owner: object, prefix: str, keys: str, **renamed: str) -> dict[str, Tensor]:
    """The tensors of ``owner`` by their keys in a checkpoint.

    A key never changes. ``renamed`` maps a key to its attribute where their names differ.
    """
    return {prefix + key: getattr(owner, renamed.get(key, key)) for key in (*keys.split(), *renamed)}


class Stop(IntEnum):
    RUNNING = stopping.RUNNING
    GOAL = stopping.GOAL
    PATIENCE = stopping.PATIENCE
    MAX_EPOCHS = stopping.MAX_EPOCHS
    CONVERGED = stopping.CONVERGED
    STALLED = stopping.STALLED
    DIVERGED = stopping.DIVERGED
    TIME_BUDGET = 7
    INTERRUPTED = 8
    CALLBACK = 9


class StopRule(NamedTuple):
    max_epochs: int
    early: bool  # keep the best weights and stop once patience runs out; otherwise keep the latest
    min_gain: float  # the relative fall in error that renews patience...
    min_fall: float  # ...plus this much, for errors on their way to zero
    average: float  # the weight of the old value in the running average of the epochs' weights


class Progress(nn.Module):
    """Buffers with one entry per member, which a kernel updates itself.

    The watched error is the validation error of the averaged weights or, with no folds, the
    training error.
    """

    clock: Tensor  # fixes the row order; it ticks with each epoch of the ensemble
    stop: Tensor
    epochs: Tensor
    patience: Tensor
    wait_count: Tensor  # epochs since the watched error last fell enough
    best_error: Tensor  # the watched error at that time
    averaged: Tensor  # epochs in the running average
    average: Tensor  # (members, parameters)
    kept: Tensor  # (members, parameters)
    kept_error: Tensor  # the watched error of the kept weights
    latest_error: Tensor  # the watched error of the averaged weights; only ``pooled`` needs it
    fold_weight: Tensor  # the weight of the member's fold in a pooled error
    goal: Tensor  # on Σ(t - O)²; negative for none
    target_error: Tensor  # a watched error at which to stop at once; negative for none
    first_error: Tensor  # the training error of the starting weights
    divergence_error: Tensor  # a training error that means divergence

    def __init__(
        self, network: MLP, objective: Objective, rule: StopRule, patience: int, goal: Tensor
    ) -> None:
        super().__init__()
        self.rule = rule
        self.has_goal = bool((goal >= 0).any())
        self.pooled = False  # whether members stop and prune together; see ``pooling``
        self.register_buffer("fold_weight", objective.held_counts.double())
        self.register_buffer("latest_error", torch.full((network.members,), torch.inf, dtype=torch.float64))
        self.register_buffer("clock", torch.tensor(0))
        for name in ("stop", "epochs", "wait_count", "averaged"):
            self.register_buffer(name, torch.zeros(network.members, dtype=torch.int64))
        for name, value in (("best_error", torch.inf), ("kept_error", torch.inf), ("target_error", -1)):
            self.register_buffer(name, torch.full((network.members,), value, dtype=torch.float64))
        for name in ("average", "kept"):
            self.register_buffer(name, network.flatten())
        self.register_buffer("patience", torch.full((network.members,), patience))
        self.register_buffer("goal", goal.double())
        self.register_buffer("first_error", objective.train_error(network))
        self.register_buffer("divergence_error", DIVERGED_RATIO * self.first_error.clamp(min=0.1))

    def state(self) -> dict[str, Tensor]:
        keys = "clock stop epochs patience averaged average kept kept_error latest_error goal"
        renamed = {"waited": "wait_count", "mark": "best_error", "enough": "target_error"}
        return stored(self, "", keys, **renamed, ceiling="divergence_error")

    @property
    def running(self) -> Tensor:
        return self.stop == Stop.RUNNING

    def pool(self, errors: Tensor) -> Tensor:
        """The errors that decisions use.

        If ``pooled``, all members get the weighted mean over those that have not diverged.
        """
        weights = self.fold_weight * (self.stop != Stop.DIVERGED)
        return (
            ((errors.where(weights > 0, 0) * weights).sum() / weights.sum()).expand_as(errors)
            if self.pooled
            else errors
        )

    def restart(self, members: Tensor, flat: Tensor, error: Tensor) -> None:
        """Restart these members from the weights ``flat``, whose watched error is ``error``."""
        self.average[members] = self.kept[members] = flat[members]
        self.best_error[members] = self.kept_error[members] = error[members]
        self.wait_count[members] = self.averaged[members] = 0
        if self.pooled:  # the other members stay at their kept weights
            self.average.copy_(self.kept)
            self.latest_error.copy_(self.best_error.copy_(self.kept_error))
            self.wait_count.zero_()
        self.revive(members)

    def revive(self, members: Tensor) -> None:
        """Let these members continue training, if the epoch limit allows it."""
        self.stop[members] = torch.where(self.epochs < self.rule.max_epochs, 0, Stop.MAX_EPOCHS)[members]

    def end_epoch(self, network: MLP, objective: Objective, error: Tensor, ending: Tensor) -> Tensor:
        """Record an epoch that ended with this training error, and return the validation error.

        ``ending`` is the solver's status for each member: RUNNING, or why it cannot continue.
        """
        rule = self.rule
        running = self.running
        self.clock += 1
        self.epochs += running
        healthy = running & (error <= self.divergence_error)

        self.averaged += healthy
        fraction = (2 / (self.averaged + 1.0).double()).clamp(min=1 - rule.average).to(self.average)[:, None]
        blend = (1 - fraction) * self.average + fraction * network.flatten()
        torch.where(healthy[:, None], blend, self.average, out=self.average)
        watched = objective.validation_error(network, self.average) if objective.validates else error
        reached = objective.train_sse(network, self.average) <= self.goal if self.has_goal else ~running

        out_of_patience = torch.zeros_like(running)
        if not self.pooled:
            keep, gained, wait_count = stopping.assess_epoch(
                watched,
                self.kept_error,
                self.best_error,
                self.wait_count,
                rule.early,
                rule.min_gain,
                rule.min_fall,
            )
            keep = healthy & (keep | reached)
            torch.where(keep[:, None], self.average, self.kept, out=self.kept)
            torch.where(keep, watched, self.kept_error, out=self.kept_error)
            torch.where(healthy & gained, watched, self.best_error, out=self.best_error)
            torch.where(healthy, wait_count, self.wait_count, out=self.wait_count)
            out_of_patience = (self.wait_count >= self.patience) | (watched <= self.target_error)
        stop = stopping.stop_reason(healthy, reached, out_of_patience, ending, self.epochs >= rule.max_epochs)
        torch.where(running, stop, self.stop, out=self.stop)
        return watched if objective.validates else torch.full_like(watched, torch.nan)
