"""The command's checkpoint file: the tensors of every stage so far, as safetensors."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bptorch.ensembles.ensemble import cloned, copy_state
from bptorch.errors import InputError
from bptorch.files import Format, write_atomically

_SECONDS_APART = 2.0
_SHARE_OF_TIME = 0.02  # that writing may take
_RESULT = "result"


def _from_version_1(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 1 had one callback a stage, so it always pruned in a stage of its own."""
    description["migrated"] = True
    for key in sorted(arrays, key=lambda key: "pruning/" in key):
        stage, name = key.rsplit("/", 1)
        name = name.replace("callback.", "pruning." if stage.endswith("pruning") else "milestones.")
        if (
            stage.endswith("pruning")
            and f"{(main := stage.replace('pruning', 'training'))}/elapsed" in arrays
        ):
            stage = main
        arrays[f"{stage}/{name}"] = arrays.pop(key)


CHECKPOINT_FORMAT = Format("checkpoint", "bptorch-checkpoint", [_from_version_1])


class Checkpoints:
    """``fingerprint`` identifies the data. Until ``path`` is set, states are only kept in memory."""

    def __init__(self, fingerprint: str) -> None:
        self.description: dict[str, Any] = {"data": fingerprint, "migrated": False}
        self.path: Path | None = None
        self.stages: dict[str, dict[str, Tensor]] = {}
        self._due, self._has_failed = time.monotonic() + _SECONDS_APART, False

    def read(self, path: Path) -> None:
        with CHECKPOINT_FORMAT.unpacked(path) as (description, arrays):
            fingerprint, self.description["migrated"] = description["data"], description["migrated"]
            for key, array in arrays.items():
                stage, name = key.rsplit("/", 1)
                self.stages.setdefault(stage, {})[name] = torch.from_numpy(array)
        if fingerprint != self.description["data"]:
            raise InputError(
                "The data has changed since this run began, so it cannot be resumed. Start a new run."
            )

    def note(self, stage: str, state: dict[str, Tensor]) -> None:
        """Remember a stage's state between two blocks, and write the file when that is due."""
        self.stages[stage] = cloned(state)
        if time.monotonic() >= self._due:
            self.write()

    def restore(self, stage: str, state: dict[str, Tensor]) -> None:
        """Copy what is known of this stage, if anything, into its live tensors."""
        try:
            copy_state(self.stages.get(stage, {}), state)
        except InputError:
            if not self.description["migrated"]:
                raise
            # Version 1 gave weights to a column that was constant in a round of cross-validation.
            logging.getLogger("bptorch").warning(
                f"The stage '{stage}' begins again, as its networks have changed."
            )

    def conclude(self, prefix: str, files: Sequence[bytes]) -> None:
        """Keep what a finished fit gave, in place of its stages, which are many times as large."""
        self.stages = {stage: state for stage, state in self.stages.items() if not stage.startswith(prefix)}
        arrays = {str(i): torch.frombuffer(bytearray(one), dtype=torch.uint8) for i, one in enumerate(files)}
        self.note(prefix + _RESULT, arrays)

    def concluded(self, prefix: str) -> list[bytes]:
        """What ``conclude`` was given, or nothing."""
        return [one.numpy().tobytes() for _, one in sorted(self.stages.get(prefix + _RESULT, {}).items())]

    def write(self) -> None:
        """A write that fails is tried again at the next one."""
        if self.path is None:
            return
        started = time.monotonic()
        arrays = {
            f"{stage}/{key}": one.numpy()
            for stage, state in self.stages.items()
            for key, one in state.items()
        }
        try:
            write_atomically(self.path, CHECKPOINT_FORMAT.pack(self.description, arrays))
        except InputError as error:
            if not self._has_failed:
                logging.getLogger("bptorch").warning(
                    f"Warning: {error} Training goes on, but may not be resumable."
                )
            self._has_failed = True
        ended = time.monotonic()
        self._due = ended + max(_SECONDS_APART, (ended - started) / _SHARE_OF_TIME)
