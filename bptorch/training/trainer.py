"""Running the stages of a fit in Lightning's Trainer, with the user's callbacks and loggers."""

import copy
import errno
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import MAIN
from bptorch.ensembles.milestones import Milestones
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.stages import Stage
from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.settings import FitSettings
from bptorch.training.callbacks.pruning import Pruning
from bptorch.training.datamodule import TableData
from bptorch.training.module import BPModule
from bptorch.training.quiet import quiet_lightning

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


@dataclass
class Plugins:
    """The user's ``callbacks``, which are reset for each stage, and ``loggers``.

    ``watchers`` are the callbacks that the command adds.
    """

    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    watchers: Sequence[Callback] = ()
    folder: Path | None = None

    def __post_init__(self) -> None:
        for kind, given in ((Callback, self.callbacks), (Logger, self.loggers)):
            for plugin in given:
                name = type(plugin).__name__
                if isinstance(plugin, Pruning):
                    raise InputError("pruning_as_callback", "{name} is set by prune=.", name=name)
                if not isinstance(plugin, kind):
                    raise InputError(
                        "not_a_plugin",
                        "{name} is not a Lightning {expected}.",
                        name=name,
                        expected=kind.__name__,
                    )

    @property
    def without_checkpoints(self) -> list[Callback]:
        return [callback for callback in self.callbacks if not isinstance(callback, Checkpoint)]

    def notes(self, record: FitRecord) -> list[Message]:
        model = record.teacher or record.model
        if len(model.parts) == 1 or self.without_checkpoints == list(self.callbacks):
            return []
        return [
            Message(
                "first_ensemble_saved",
                "ModelCheckpoint saved only the blend's first ensemble. To save all, set model.blend=false.",
                overrides=[{"model.blend": False}],
            )
        ]


@dataclass(frozen=True)
class TrainerLoop:
    """The ``Loop`` of one fit: each stage is one ``Trainer.fit``. ``prefix`` is empty for the main fit."""

    plugins: Plugins
    dataset: Dataset
    settings: FitSettings
    prefix: str = ""

    def __call__(self, stage: Stage, proceeds: Callable[[], bool]) -> None:
        plugins = self.plugins
        try:
            self._fit(stage, proceeds)
        except SystemExit as system_exit:  # Lightning raises this on Ctrl-C, which would end a notebook
            if isinstance(system_exit.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        except (MisconfigurationException, RuntimeError) as error:
            if not isinstance(error, MisconfigurationException) and "Early stopping" not in str(error):
                raise
            problem = " ".join(str(error).split()).removesuffix(".")
            if stage.ensemble.objective.validates:
                raise InputError("plugin_refused", "{problem}.", problem=problem) from error
            raise InputError(
                "plugin_lacks_validation",
                "{problem}. No rows are held out here, so there is no val_loss.",
                problem=problem,
            ) from error
        except OSError as error:
            writes = plugins.loggers or plugins.without_checkpoints != list(plugins.callbacks)
            if error.errno not in _WRITE_ERRORS or not writes:
                raise
            logging.getLogger("bptorch").warning(
                f"Warning: {error}. Training continues without loggers and ModelCheckpoint."
            )
            plugins.callbacks = plugins.without_checkpoints
            plugins.loggers = []
            self(stage, proceeds)

    def _fit(self, stage: Stage, proceeds: Callable[[], bool]) -> None:
        plugins = self.plugins
        ensemble = stage.ensemble
        device = stage.ensemble.recipe.device
        # The user's checkpoints save only the model, and not a candidate or a round of cross-validation.
        is_model = not self.prefix and stage.name in (MAIN, "pruning")
        callbacks = list(plugins.callbacks) if is_model else plugins.without_checkpoints
        listeners = [*plugins.callbacks, *plugins.loggers]
        needs_each_epoch = any(not getattr(listener, "takes_blocks", False) for listener in listeners)
        epochs = ensemble.recipe.epochs_per_step or (1 if needs_each_epoch else "auto")
        module = BPModule.of(ensemble, self.dataset, self.settings, epochs)
        module.prefix = "" if self.prefix + ensemble.name == MAIN else f"{self.prefix}{ensemble.name}/"
        module.silent = not listeners
        hooks: list[Callback] = [_Milestones(stage.milestones)] if stage.milestones else []
        hooks += [Pruning.of(stage.pruner)] if stage.pruner else []
        try:
            with quiet_lightning(), _reset_callbacks(callbacks):
                trainer = Trainer(
                    accelerator=device.type,
                    devices=[device.index] if device.type == "cuda" else 1,
                    callbacks=[*hooks, *plugins.watchers, *callbacks, _AfterBlock(proceeds)],
                    logger=list(plugins.loggers) or False,
                    plugins=[LightningEnvironment()],
                    default_root_dir=plugins.folder,
                    max_epochs=-1,
                    limit_val_batches=int(not module.silent),
                    num_sanity_val_steps=0,
                    log_every_n_steps=1,
                    enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
                    enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
                    enable_model_summary=False,
                )
                trainer.fit(module, TableData.of(self.dataset))
        finally:
            module.teardown("fit")


class _Milestones(Callback):
    def __init__(self, milestones: Milestones) -> None:
        self.milestones = milestones

    def on_train_batch_end(self, *_: Any) -> None:
        self.milestones.after_block()

    def on_train_end(self, *_: Any) -> None:
        self.milestones.finish()


class _AfterBlock(Callback):
    """Stops the Trainer when the stage must end. It runs after callbacks that may restart members."""

    def __init__(self, proceeds: Callable[[], bool]) -> None:
        self.proceeds = proceeds

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop |= not self.proceeds()


@contextmanager
def _reset_callbacks(callbacks: Sequence[Callback]) -> Iterator[None]:
    """Undo the last Trainer's changes to the callbacks. On exit they can be read, copied and pickled."""
    for callback in callbacks:
        if undo := getattr(callback, "before_bptorch", None):
            callback.load_state_dict(callback.state_dict() | copy.deepcopy(undo))
    starts = [copy.deepcopy(callback.state_dict()) for callback in callbacks]
    try:
        yield
    finally:
        for callback, start in zip(callbacks, starts, strict=True):
            end = callback.state_dict()
            changed = {key: value for key, value in start.items() if repr(value) != repr(end.get(key))}
            vars(callback).update(before_bptorch=changed, log=None, log_dict=None)
