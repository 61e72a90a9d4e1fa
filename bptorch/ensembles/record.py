"""The record of a fit. Nothing here needs torch."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.nn.sizing import weight_count


class Member(NamedTuple):
    hidden: list[int]  # after pruning
    epochs: int
    stop_reason: str
    fold: int | None  # the fold it validated on
    kept: bool  # whether it is in the model: a diverged member or a restart that lost is not
    kept_epoch: int = 0  # the epoch of its kept weights; 0 for the starting weights
    part: str = ""  # the name of its part, in a blend


class Removal(NamedTuple):
    """A pruned node. Positions count from 0, and ``epoch`` counts that member's epochs."""

    member: int
    layer: int
    node: int
    epoch: int
    rule: str  # "dead zone", "F test", "validation" or "redundancy"


class Trial(NamedTuple):
    """One candidate of a size search or of a blend."""

    name: str
    hidden: list[int]
    weights: int  # of one member
    error: float  # out of fold, in ``Search.measure``; NaN if it diverged
    outcome: str  # a few words: "chosen", "beaten", ...
    chosen: bool
    share: float | None = None  # its stacking weight in a blend

    @classmethod
    def of(cls, name: str, sizes: list[int], error: float, outcome: str, share: float | None = None) -> Self:
        error = error if np.isfinite(error) else np.nan
        return cls(name, sizes[1:-1], weight_count(sizes), error, outcome, outcome == "chosen", share)


class Search(NamedTuple):
    kind: str  # "size", "blend", or "auto" for the blend of ``solver=auto``
    measure: str  # such as "validation RMSE"
    trials: list[Trial]
    verdict: str  # sentences that say why the chosen candidate won


class Snapshot(NamedTuple):
    """A copy of the best member before training, or when it reached one of ``stop.milestones``."""

    goal: float | None  # on Σ(t - O)²; None before training
    epoch: int
    model: Model


class History(NamedTuple):
    """Curves against each member's own epochs, which are thinned out as they grow.

    Every fit has ``error/train`` and ``error/validation`` (the mean of eq. 4 on scaled targets, or the
    cross-entropy) and ``nodes``. A solver may add others, such as ``rate``. NaN marks no value.
    """

    epochs: np.ndarray  # (points, members)
    curves: dict[str, np.ndarray]  # each (points, members)


@dataclass(frozen=True, repr=False)
class FitRecord:
    model: Model
    method: str  # the solver, back end and device, in words
    start_hidden: list[int]  # before pruning
    members: list[Member]
    updates: int  # rows trained on, over all epochs and members
    history: History
    validation: np.ndarray | None  # out-of-fold ``Model.values`` of the training rows; NaN where none
    validation_error: float | None = None  # one figure to compare fits by, as a search does
    new_groups: np.ndarray | None = None  # like ``validation``, on folds of whole groups of related rows
    removals: list[Removal] = field(default_factory=list)
    search: Search | None = None
    sensitivity: np.ndarray | None = None  # of each input, if these methods shrank irrelevant ones:
    sparsity_methods: list[str] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    unseen_rows: int = 0  # training rows that were used only for validation, by every network of the model
    teacher: Model | None = None  # the blend that a distilled model imitates
    notes: list[Message] = field(default_factory=list)  # dropped inputs, skipped methods, ...

    def __repr__(self) -> str:
        return f"FitRecord of {len(self.members)} members: {self.method}; {self.last.epochs:,} epochs"

    def with_notes(self, notes: Iterable[Message]) -> Self:
        return replace(self, notes=list(dict.fromkeys([*self.notes, *notes])))

    def stopped_by(self, reason: str) -> Self:
        """A copy in which the member ``last`` has this stop reason."""
        members = list(self.members)
        members[members.index(self.last)] = self.last._replace(stop_reason=reason)
        return replace(self, members=members)

    @property
    def last(self) -> Member:
        """The model's member that trained longest. Its epochs and stop reason are reported for the fit."""
        kept = [member for member in self.members if member.kept]
        return max(kept, key=lambda member: (member.stop_reason == "interrupted", member.epochs))

    @property
    def starting_sizes(self) -> list[list[int]]:
        """Each member's hidden layer sizes before pruning. In a blend they may differ between members."""
        sizes = [list(member.hidden) for member in self.members]
        for removal in self.removals:
            sizes[removal.member][removal.layer] += 1
        return sizes
