"""Running stacks through Lightning, one stage after another, until the work or the time is spent."""

import itertools
import logging
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from bptorch.solvers.distributed import agreed
from bptorch.solvers.progress import Stop
from bptorch.training.checkpoints import Checkpoints
from bptorch.training.hardware import library_threads
from bptorch.training.milestones import Milestones
from bptorch.training.pruning import Pruning
from bptorch.training.stack import Stack


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Lightning's tips and warnings are about choices that the user has not made."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class Runner(Callback):
    """A fit is a fixed sequence of named stages, so resuming is running it again: each stage takes up its
    saved state, and one that had finished has nothing left to do.
    """

    def __init__(
        self,
        watchers: Sequence[Callback] = (),
        logger: Logger | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.watchers, self.logger, self.checkpoints = list(watchers), logger, checkpoints
        self.prefix = ""  # sets apart the stages of several fits
        self.deadline = math.inf
        self.cut_short: Stop | None = None
        self.interrupted = False
        self._training = True  # before the first stage there is nothing to keep, so an interruption ends all

    def begin(self, time_budget: float | None) -> None:
        """Start the clock of a fit."""
        self.deadline, self.cut_short = time.monotonic() + (time_budget or math.inf), None

    def halts(self) -> bool:
        """Ask when there is more to do: whether it must be left undone. ``cut_short`` then says why."""
        if self.interrupted:
            self.cut_short = Stop.INTERRUPTED
        elif self.deadline < math.inf and agreed(time.monotonic() >= self.deadline):
            self.cut_short = Stop.TIME_BUDGET
        return self.cut_short is not None

    def interrupt(self) -> None:
        """For a signal handler: abandon the block under way, and let the fit end with what it has."""
        abandon, self._training, self.interrupted = self._training, False, True
        if abandon:
            raise KeyboardInterrupt

    def run(
        self, stack: Stack, stage: str, callback: Pruning | Milestones | None = None, until: float = math.inf
    ) -> None:
        """Train until every member has stopped, or the stack has had so many epochs."""
        stack.until, self._training = until, False
        self._stack, self._callback = stack, callback
        stack.stages.append(stage := self.prefix + stage)
        if self.checkpoints:
            self.checkpoints.restore(stage, self._state())
            if not self.interrupted:  # or it may have been built on a stage that was cut short
                self.checkpoints.note(stage, self._state())
        self._finished = False
        try:
            if not self.interrupted:
                self._fit(stack)
        except KeyboardInterrupt:
            if not (self.interrupted and self.checkpoints):
                raise
            self.checkpoints.restore(stage, self._state())
        if not self._finished and self.halts():
            if isinstance(callback, Pruning):
                callback.settle()
            stack.progress.stop[stack.progress.running] = int(self.cut_short or 0)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """Runs after the callbacks that may set stopped members going again."""
        if self.checkpoints:
            self.checkpoints.note(self._stack.stages[-1], self._state())
        self._finished = self._stack.idle and not (
            isinstance(self._callback, Pruning) and self._callback.has_more
        )
        trainer.should_stop = self._finished or self.halts()

    def _state(self) -> dict[str, Tensor]:
        own = self._callback.state() if self._callback else {}
        return self._stack.state() | {f"callback.{name}": tensor for name, tensor in own.items()}

    def _fit(self, stack: Stack) -> None:
        device, solver = stack.problem.x.device, stack.solver
        try:
            with quiet_lightning(), library_threads(solver.threads if solver.threads_in_torch else 1):
                trainer = Trainer(
                    accelerator=device.type,
                    devices=[device.index] if device.type == "cuda" else 1,
                    callbacks=[*filter(None, [self._callback]), *self.watchers, self],
                    logger=self.logger or False,
                    plugins=[LightningEnvironment()],
                    max_epochs=1,
                    enable_checkpointing=False,
                    enable_model_summary=False,
                    enable_progress_bar=False,
                )
                self._training = True
                trainer.fit(stack, itertools.count())
        except SystemExit as leaving:  # Lightning's answer to Ctrl-C, which would end a notebook
            if isinstance(leaving.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            self._training = False
            stack.to(device)  # Lightning leaves it on the CPU
