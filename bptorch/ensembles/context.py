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
    """The progress of one fit, from 0 to 1. It never decreases, even if more stages are announced."""

    def __init__(self, on_change: Callable[[], object] = bool) -> None:
        self.fraction = 0.0
        self._expected = self._finished = 0
        self._on_change = on_change

    def expect(self, stages: int) -> None:
        self._expected = self._finished + stages

    def advance(self, within_stage: float) -> None:
        reached = (self._finished + within_stage) / (max(self._expected, self._finished + 1) + _FINAL_WORK)
        self.fraction = max(self.fraction, reached)
        self._on_change()

    def finish_stage(self) -> None:
        self._finished += 1

    def finish(self) -> None:
        self.fraction = 1.0
        self._on_change()


_FINAL_WORK = 0.5  # the work after a fit's last stage, as a number of stages


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._end = time.monotonic() + (seconds or math.inf)
        self.missed = False  # whether any work was skipped because time ran out

    def has_passed(self) -> bool:
        """Whether time has run out. Call it only when work remains, because it also sets ``missed``."""
        self.missed = self.missed or (self._end < math.inf and agreed(time.monotonic() >= self._end))
        return self.missed


@dataclass(frozen=True)
class Context:
    """Runs the stages of a fit.

    To resume a fit, run it again. Each stage restores its saved state, so a finished stage does no work.
    """

    loop: Loop = plain_loop
    checkpoint: JobCheckpoint | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    # If true, a cancelled fit returns its current model. If false, it raises ``Cancelled``.
    salvages: bool = False
    meter: Meter = field(default_factory=Meter)
    deadline: Deadline = field(default_factory=Deadline)

    def timed(self, seconds: float | None) -> Self:
        return replace(self, deadline=Deadline(seconds))

    def halts(self) -> bool:
        """Whether a cancellation or the deadline ends the fit. Call it only when work remains."""
        if not self.salvages:
            self.cancellation.check()
        return self.cancellation.requested or self.deadline.has_passed()

    @property
    def cut_short(self) -> Stop | None:
        if self.cancellation.requested:
            return Stop.INTERRUPTED
        return Stop.TIME_BUDGET if self.deadline.missed else None

    def train(self, ensemble: Ensemble, prunes: bool = True) -> None:
        """Train the ensemble. With an immune start, a separate stage first finds the starting weights."""
        recipe = ensemble.recipe
        if recipe.immune_start:
            immune = Ensemble(ensemble.data, recipe.immune_start, f"{ensemble.name}, immune start")
            self._run(Stage(immune.name, immune))
            ensemble.continue_from(ensemble.progress.running, immune.progress.kept.to(ensemble.progress.kept))
        milestones = Milestones(ensemble) if recipe.stop.milestones else None
        self._run(Stage(ensemble.name, ensemble, milestones, self._pruner(ensemble) if prunes else None))

    def prune(self, ensemble: Ensemble, stage: str = "pruning", slack: float = 0.0) -> None:
        """Prune a chosen ensemble that was trained without pruning."""
        if (pruner := self._pruner(ensemble, slack)) and not self.halts():
            self._run(Stage(stage, ensemble, pruner=pruner))

    def _pruner(self, ensemble: Ensemble, slack: float = 0.0) -> Pruner | None:
        settings = ensemble.recipe.prune
        return None if settings.name == "none" else Pruner(ensemble, settings, self.halts, slack)

    def _run(self, stage: Stage) -> None:
        ensemble = stage.ensemble
        cancellation = self.cancellation
        # After a cancellation, this stage may be built on an unfinished one, so it skips the checkpoint.
        if not cancellation.requested:
            if self.checkpoint:
                self.checkpoint.resume(stage)
            self._note(stage)
            self._train_until_interrupted(stage)
        if cancellation.requested:
            self.halts()
            for hook in stage.hooks:
                hook.finish()
        if not ensemble.idle:
            halted = self.halts()
            ensemble.progress.stop[ensemble.progress.running] = self.cut_short or Stop.CALLBACK
            if not halted:  # save the stop, so that a resumed run does not continue this stage
                self._note(stage)
        self.meter.finish_stage()

    def _train_until_interrupted(self, stage: Stage) -> None:
        """Run the loop. A signal abandons the current block, and restores the last saved state."""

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
            if self.checkpoint:
                self.checkpoint.restore(stage)

    def _note(self, stage: Stage) -> None:
        if self.checkpoint:
            self.checkpoint.note(stage)
