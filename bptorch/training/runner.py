"""Running ensembles through Lightning, one stage after another, until the work or the time is spent."""

import copy
import errno
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import Tensor

from bptorch.ensembles.checkpoints import Checkpoints
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.milestones import Milestones
from bptorch.errors import InputError
from bptorch.solvers.distributed import agreed
from bptorch.solvers.progress import Stop
from bptorch.training.callbacks.pruning import Pruning
from bptorch.training.datamodule import TableData
from bptorch.training.module import BPModule
from bptorch.training.process_state import quiet_lightning

MAIN = "training"  # the stage whose curves are the run's own
ROUND = "cross-validation"  # begins the stages of a fit that only serves a score, and is not logged
_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


@contextmanager
def _afresh(callbacks: Sequence[Callback]) -> Iterator[None]:
    """Undo what the last Trainer did to the callbacks. Afterwards they can be read, copied and pickled."""
    for one in callbacks:
        if undo := getattr(one, "before_bptorch", None):
            one.load_state_dict(one.state_dict() | copy.deepcopy(undo))
    starts = [copy.deepcopy(one.state_dict()) for one in callbacks]
    try:
        yield
    finally:
        for one, start in zip(callbacks, starts, strict=True):
            end = one.state_dict()
            changed = {key: value for key, value in start.items() if repr(value) != repr(end.get(key))}
            vars(one).update(before_bptorch=changed, log=None, log_dict=None)


class Runner(Callback):
    """A fit is a fixed sequence of named stages, each one ``Trainer.fit``. Resuming is running it again: each
    stage takes up its saved state, and one that had finished has nothing left to do.

    ``callbacks`` are the user's, and start afresh for each stage. ``watchers`` are the command's own.
    """

    def __init__(
        self,
        callbacks: Sequence[Callback] = (),
        loggers: Sequence[Logger] = (),
        watchers: Sequence[Callback] = (),
        checkpoints: Checkpoints | None = None,
        folder: Path | None = None,
    ) -> None:
        for kind, given in ((Callback, callbacks), (Logger, loggers)):
            for one in (one for one in given if isinstance(one, Pruning) or not isinstance(one, kind)):
                reason = (
                    "is set by prune=" if isinstance(one, Pruning) else f"is not a Lightning {kind.__name__}"
                )
                raise InputError(f"{type(one).__name__} {reason}.")
        self.callbacks, self.loggers, self.watchers = list(callbacks), list(loggers), list(watchers)
        self.checkpoints, self.folder = checkpoints, folder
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
        self,
        ensemble: Ensemble,
        stage: str,
        own: Sequence[Milestones | Pruning] = (),
        until: float = math.inf,
    ) -> None:
        """Train until every member has stopped, or the ensemble has had so many epochs."""
        ensemble.until, ensemble.halts, self._training = until, self.halts, False
        ensemble.stages.append(self.prefix + stage)
        self._ensemble, self._own = ensemble, own
        for callback in own:
            callback.attach(ensemble)
        self._restore()
        try:
            if not self.interrupted:  # or it may have been built on a stage that was cut short
                self._note()
                self._fit(ensemble)
        except KeyboardInterrupt:
            if not (self.interrupted and self.checkpoints):
                raise
            self._restore()
        if self.interrupted:
            for callback in own:
                callback.on_train_end()
        if not ensemble.idle:
            halted = self.halts()
            ensemble.progress.stop[ensemble.progress.running] = self.cut_short or Stop.CALLBACK
            if not halted:  # a resumed run must not go on here
                self._note()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        """Runs after the callbacks that may set stopped members going again."""
        self._note()
        trainer.should_stop |= not self._ensemble.idle and self.halts()

    def _tensors(self) -> dict[str, Tensor]:
        return self._ensemble.state() | {
            key: tensor for one in self._own for key, tensor in one.tensors().items()
        }

    def _note(self) -> None:
        if self.checkpoints:
            self.checkpoints.note(self._ensemble.stages[-1], self._tensors())

    def _restore(self) -> None:
        if self.checkpoints:
            self.checkpoints.restore(self._ensemble.stages[-1], self._tensors())

    def _fit(self, ensemble: Ensemble) -> None:
        # A candidate or a round of cross-validation is not the model, so it is not worth a user's checkpoint.
        unsaved = [one for one in self.callbacks if not isinstance(one, Checkpoint)]
        callbacks = self.callbacks if ensemble.stages[-1] in (MAIN, "pruning") else unsaved
        epochs, device = ensemble.settings.trainer.epochs_per_step, ensemble.device
        unlogged = self.prefix.startswith(ROUND) and not self.callbacks  # a callback may need a logger
        loggers = [] if unlogged else self.loggers
        watched = any(not getattr(one, "takes_blocks", False) for one in (*self.callbacks, *loggers))
        module = BPModule.of(ensemble, 1 if epochs == "auto" and watched else epochs)
        module.prefix = "" if ensemble.stages[0] == MAIN else f"{ensemble.stages[0]}/"
        module.silent = not (self.callbacks or loggers)
        try:
            with quiet_lightning(), _afresh(callbacks):
                trainer = Trainer(
                    accelerator=device.type,
                    devices=[device.index] if device.type == "cuda" else 1,
                    callbacks=[*self._own, *self.watchers, *callbacks, self],
                    logger=loggers or False,
                    plugins=[LightningEnvironment()],
                    default_root_dir=self.folder,
                    max_epochs=-1,
                    limit_val_batches=int(not module.silent),
                    num_sanity_val_steps=0,
                    log_every_n_steps=1,
                    enable_checkpointing=any(isinstance(one, Checkpoint) for one in callbacks),
                    enable_progress_bar=any(isinstance(one, ProgressBar) for one in self.callbacks),
                    enable_model_summary=False,
                )
                self._training = True
                trainer.fit(module, TableData.of(ensemble.training_data.dataset))
        except SystemExit as leaving:  # Lightning's answer to Ctrl-C, which would end a notebook
            if isinstance(leaving.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        except (MisconfigurationException, RuntimeError) as error:
            if not isinstance(error, MisconfigurationException) and "Early stopping" not in str(error):
                raise
            hint = (
                "" if ensemble.objective.validates else " No rows are held out here, so there is no val_loss."
            )
            raise InputError(f"{' '.join(str(error).split()).removesuffix('.')}.{hint}") from error
        except OSError as error:
            if error.errno not in _WRITE_FAULTS or (not self.loggers and unsaved == callbacks):
                raise
            logging.getLogger("bptorch").warning(
                f"Warning: {error}. Training goes on without loggers and ModelCheckpoint."
            )
            self.callbacks, self.loggers = unsaved, []
            self._fit(ensemble)
        finally:
            self._training = False
            module.teardown("fit")
