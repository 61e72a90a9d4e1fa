"""The checkpoint file: the tensors of every stage so far, as safetensors."""

import json
import time
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from bptorch.errors import InputError
from bptorch.files import write_atomically

FORMAT_VERSION = 1
_SECONDS_APART = 2.0
_SHARE_OF_TIME = 0.02  # that writing may take


class Checkpoints:
    """``fingerprint`` identifies the data. Until ``path`` is set, states are only kept in memory."""

    def __init__(self, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self.path: Path | None = None
        self.stages: dict[str, dict[str, Tensor]] = {}
        self.due = time.monotonic() + _SECONDS_APART

    def read(self, path: Path) -> None:
        """Take up a saved file. No code is run from it."""
        try:
            with safetensors.safe_open(path, framework="pt") as file:
                description = json.loads(file.metadata()["bptorch-checkpoint"])
                version, fingerprint = int(description["format_version"]), description.get("data")
                for key in file.keys() if version <= FORMAT_VERSION else ():
                    stage, name = key.rsplit("/", 1)
                    self.stages.setdefault(stage, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a bptorch checkpoint, or it is damaged.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade bptorch to open it.")
        if fingerprint != self.fingerprint:
            raise InputError(
                "The data has changed since this run began, so it cannot be resumed. Start a new run."
            )

    def note(self, stage: str, state: dict[str, Tensor]) -> None:
        """Remember a stage's state between two blocks, and write the file when that is due."""
        self.stages[stage] = {
            name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in state.items()
        }
        if time.monotonic() >= self.due:
            self.write()

    @torch.no_grad()
    def restore(self, stage: str, state: dict[str, Tensor]) -> None:
        """Copy what is known of this stage, if anything, into its live tensors."""
        if (saved := self.stages.get(stage)) is None:
            return
        if {name: one.shape for name, one in saved.items()} != {
            name: one.shape for name, one in state.items()
        }:
            raise InputError("The checkpoint does not fit the run's settings, so it cannot be resumed.")
        for name, tensor in state.items():
            tensor.copy_(saved[name])

    def write(self) -> None:
        if self.path is None:
            return
        started = time.monotonic()
        tensors = {
            f"{stage}/{name}": one for stage, state in self.stages.items() for name, one in state.items()
        }
        description = json.dumps({"format_version": FORMAT_VERSION, "data": self.fingerprint})
        write_atomically(self.path, safetensors.torch.save(tensors, {"bptorch-checkpoint": description}))
        ended = time.monotonic()
        self.due = ended + max(_SECONDS_APART, (ended - started) / _SHARE_OF_TIME)
