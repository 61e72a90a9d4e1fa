"""What a fit needs from the run around it: a loop, a checkpoint, a deadline and a progress meter."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from bptorch.cancellation import Cancellation
from bptorch.ensembles.checkpoints import JobCheckpoint
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.milestones import Milestones
from bptorch.ensembles.pruner import Pruner
from bptorch.ensembles.stages import Loop, Stage, plain_loop
from bptorch.solvers.distributed import agreed
from bptorch.solvers.progress import Stop


class Meter:
    """How far one fit has come, from 0 to 1. It never falls, though more stages may be announced."""

    def __init__(self, on_change: Callable[[], object] = bool) -> None:
        self.fraction = 0.0
        self._expected = self._finished = 0
        self._on_change = on_change

    def expect(self, stages: int) -> None:
        self._expected = self._finished + stages

    def advance(self, within_stage: float) -> None:
        reached = (self._finished + within_stage) / (max(self._expected, self._finished + 1) + _WRAPPING_UP)
        self.fraction = max(self.fraction, reached)
        self._on_change()

    def finish_stage(self) -> None:
        self._finished += 1

    def finish(self) -> None:
        self.fraction = 1.0
        self._on_change()


_WRAPPING_UP = 0.5  # the work after a fit's last stage, in stages


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._end = time.monotonic() + (seconds or math.inf)
        self.missed = False  # whether it has left any work undone

    def has_passed(self) -> bool:
        """Ask only when there is more to do."""
        self.missed = self.missed or (self._end < math.inf and agreed(time.monotonic() >= self._end))
        return self.missed


@dataclass(frozen=True)
class Context:
    """Resuming a fit is running it again: each stage takes up its saved state, and one that had finished
    has nothing left to do.
    """

    loop: Loop = plain_loop
    checkpoint: JobCheckpoint | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    salvages: bool = False  # whether a cancelled fit ends with the model that it has, or raises ``Cancelled``
    meter: Meter = field(default_factory=Meter)
    deadline: Deadline = field(default_factory=Deadline)

    def timed(self, seconds: float | None) -> Self:
        return replace(self, deadline=Deadline(seconds))

    def halts(self) -> bool:
        """Ask when there is more to do: whether it must be left undone."""
        if not self.salvages:
            self.cancellation.check()
        return self.cancellation.requested or self.deadline.has_passed()

    @property
    def cut_short(self) -> Stop | None:
        if self.cancellation.requested:
            return Stop.INTERRUPTED
        return Stop.TIME_BUDGET if self.deadline.missed else None

    def train(self, ensemble: Ensemble, prunes: bool = True) -> None:
        """The ensemble's own stage, after that of its immune start if it has one."""
        recipe = ensemble.recipe
        if recipe.immune_start:
            immune = Ensemble(ensemble.data, recipe.immune_start, f"{ensemble.name}, immune start")
            self._run(Stage(immune.name, immune))
            ensemble.continue_from(ensemble.progress.running, immune.progress.kept.to(ensemble.progress.kept))
        milestones = Milestones(ensemble) if recipe.stop.milestones else None
        self._run(Stage(ensemble.name, ensemble, milestones, self._pruner(ensemble) if prunes else None))

    def prune(self, ensemble: Ensemble, stage: str = "pruning", slack: float = 0.0) -> None:
        """For an ensemble that was trained without pruning, and has been chosen."""
        if (pruner := self._pruner(ensemble, slack)) and not self.halts():
            self._run(Stage(stage, ensemble, pruner=pruner))

    def _pruner(self, ensemble: Ensemble, slack: float = 0.0) -> Pruner | None:
        settings = ensemble.recipe.prune
        return None if settings.name == "none" else Pruner(ensemble, settings, self.halts, slack)

    def _run(self, stage: Stage) -> None:
        ensemble, cancellation = stage.ensemble, self.cancellation
        if not cancellation.requested:  # or it may have been built on a stage that was cut short
            self._restore(stage)
            self._note(stage)
            self._train_until_interrupted(stage)
        if cancellation.requested:
            self.halts()
            for hook in stage.hooks:
                hook.finish()
        if not ensemble.idle:
            halted = self.halts()
            ensemble.progress.stop[ensemble.progress.running] = self.cut_short or Stop.CALLBACK
            if not halted:  # a resumed run must not go on here
                self._note(stage)
        self.meter.finish_stage()

    def _train_until_interrupted(self, stage: Stage) -> None:
        """A signal abandons the block under way, and the stage goes back to its last noted state."""

        def proceeds() -> bool:
            self._note(stage)
            self.meter.advance(stage.fraction_done)
            return not (stage.ensemble.idle or self.halts())

        if not self.salvages:
            self.loop(stage, proceeds)
            return
        try:
            self.cancellation.deferred = False
            self.loop(stage, proceeds)
            self.cancellation.deferred = True
        except KeyboardInterrupt:
            if not self.cancellation.requested:
                raise
            self._restore(stage)

    def _note(self, stage: Stage) -> None:
        if self.checkpoint:
            self.checkpoint.note(stage)

    def _restore(self, stage: Stage) -> None:
        if self.checkpoint:
            self.checkpoint.restore(stage)
