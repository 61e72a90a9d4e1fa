"""The command's checkpoint file: the tensors of every stage so far, as safetensors."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import cloned, copy_state
from bptorch.ensembles.stages import Stage
from bptorch.errors import InputError
from bptorch.files import Format, write_atomically

_SECONDS_APART = 2.0
_FRACTION_OF_TIME = 0.02  # the largest fraction of the run time that writing may take
_RESULT = "result"
_RECIPE = "recipe"
# This tensor depends on the error of the starting weights, so it changes if the rows or features change.
_START = "progress.ceiling"


def _from_version_1(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 1 had one callback for each stage, so pruning was always a separate stage."""
    for key in sorted(arrays, key=lambda key: "pruning/" in key):
        stage, name = key.rsplit("/", 1)
        name = name.replace("callback.", "pruning." if stage.endswith("pruning") else "milestones.")
        if (
            stage.endswith("pruning")
            and f"{(main := stage.replace('pruning', 'training'))}/elapsed" in arrays
        ):
            stage = main
        arrays[f"{stage}/{name}"] = arrays.pop(key)


def _from_version_2(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 2 had no fingerprint of the table itself, and none of a stage's recipe."""
    description["table"] = None


CHECKPOINT_FORMAT = Format("checkpoint", "bptorch-checkpoint", [_from_version_1, _from_version_2])


class StaleCheckpoint(Exception):
    """The checkpoint's weights are unusable: the run now has other rows, columns, groups or recipes."""


class Checkpoints:
    """The saved states of all stages of a run. Jobs in several threads may use it at once.

    Until ``path`` is set, states are only kept in memory.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.description = {"data": dataset.fingerprint, "table": dataset.table_fingerprint}
        self.path: Path | None = None
        self.stages: dict[str, dict[str, Tensor]] = {}
        self._due = time.monotonic() + _SECONDS_APART
        self._has_failed = False
        self._lock = threading.RLock()

    def read(self, path: Path) -> None:
        with CHECKPOINT_FORMAT.unpacked(path) as (description, arrays):
            data = description["data"]
            table = description["table"]
            for key, array in arrays.items():
                stage, name = key.rsplit("/", 1)
                self.stages.setdefault(stage, {})[name] = torch.from_numpy(array)
        if data == self.description["data"]:
            return
        if table in (None, self.description["table"]):
            raise StaleCheckpoint
        raise InputError(
            "data_changed",
            "The data has changed since this run began, so it cannot be resumed. Start a new run.",
        )

    def drop(self, is_outdated: Callable[[str], bool]) -> None:
        with self._lock:
            self.stages = {key: state for key, state in self.stages.items() if not is_outdated(key)}

    def note(self, key: str, state: dict[str, Tensor]) -> None:
        """Store a state, and write the file if a write is due."""
        with self._lock:
            self.stages[key] = state
            if time.monotonic() >= self._due:
                self.write()

    def write(self) -> None:
        """Write the file. Only the first failure gives a warning, and the next write tries again."""
        if self.path is None:
            return
        with self._lock:
            started = time.monotonic()
            arrays = {
                f"{stage}/{key}": tensor.numpy()
                for stage, state in self.stages.items()
                for key, tensor in state.items()
            }
            try:
                write_atomically(self.path, CHECKPOINT_FORMAT.pack(self.description, arrays))
            except InputError as error:
                if not self._has_failed:
                    logging.getLogger("bptorch").warning(
                        f"Warning: {error} Training continues, but may not be resumable."
                    )
                self._has_failed = True
            ended = time.monotonic()
            self._due = ended + max(_SECONDS_APART, (ended - started) / _FRACTION_OF_TIME)


@dataclass
class JobCheckpoint:
    """One fit's part of the file: the stages whose keys begin with ``prefix``."""

    file: Checkpoints
    prefix: str = ""
    has_advanced: bool = False  # whether the fit has gone beyond what was saved
    _begun: set[str] = field(default_factory=set)

    def resume(self, stage: Stage) -> None:
        """Begin a stage from its saved state, if it has one."""
        key = self.prefix + stage.name
        if is_saved := key in self.file.stages:
            self.restore(stage)
        elif self.file.stages and not (self.prefix or self._begun):
            raise StaleCheckpoint  # every run saves the first stage of its main fit first
        self._begun.add(key)
        if not (self.has_advanced or (is_saved and stage.ensemble.idle)):
            # If a time budget had ended this stage, later ones were saved too, and were built on it.
            self.has_advanced = True
            self.file.drop(lambda other: self._is_stage(other) and other not in self._begun)

    def _is_stage(self, key: str) -> bool:
        return key.startswith(self.prefix) and not key.endswith(_RESULT)

    def note(self, stage: Stage) -> None:
        self.file.note(self.prefix + stage.name, cloned(stage.tensors()) | {_RECIPE: stage.recipe_digest})

    def restore(self, stage: Stage) -> None:
        """Copy the stage's saved state into its live tensors."""
        saved = dict(self.file.stages[self.prefix + stage.name])
        live = stage.tensors()
        if not torch.equal(saved.pop(_RECIPE, stage.recipe_digest), stage.recipe_digest):
            raise StaleCheckpoint
        start = live[_START].to("cpu", copy=True)
        try:
            copy_state(saved, live)
        except InputError as error:
            raise StaleCheckpoint from error
        if not torch.allclose(live[_START].cpu(), start, rtol=1e-5, equal_nan=True):
            raise StaleCheckpoint

    def conclude(self, files: Sequence[bytes]) -> None:
        """Store the results of a finished fit, and drop its stages, which are much larger."""
        arrays = {
            str(i): torch.frombuffer(bytearray(file), dtype=torch.uint8) for i, file in enumerate(files)
        }
        self.file.note(self.prefix + _RESULT, arrays)
        self.file.drop(self._is_stage)

    def concluded(self) -> list[bytes]:
        """The results that ``conclude`` stored, or an empty list."""
        arrays = self.file.stages.get(self.prefix + _RESULT, {})
        return [arrays[key].numpy().tobytes() for key in sorted(arrays)]
