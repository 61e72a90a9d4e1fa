"""A TensorBoard logger that lets training continue when a write fails."""

import logging
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning.pytorch import loggers
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter


class _EventFile(FileWriter):
    """Writes each event at once. TensorBoard's writer thread would print tracebacks on a full disk."""

    def __init__(self, folder: str) -> None:
        self.path: Path | None = Path(folder, f"events.out.tfevents.{time.time():.6f}.{os.getpid()}")
        self.add_event(Event(file_version="brain.Event:2"))

    def add_event(self, event: Any, step: int | None = None, walltime: float | None = None) -> None:
        event.wall_time = walltime or time.time()
        event.step = int(step or 0)
        try:
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("ab") as file:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            self.path = None
            logging.getLogger("bptorch").warning(f"Warning: TensorBoard's logs end here. {error}")


class _Writer(SummaryWriter):
    """torch opens its own file only if one of these two attributes is None. Here neither can be changed."""

    def __init__(self, folder: str) -> None:
        self._file = _EventFile(folder)
        super().__init__(folder)

    file_writer: Any = property(lambda self: self._file, lambda self, _: None)
    all_writers: Any = property(lambda self: {}, lambda self, _: None)  # those to flush and to close


class TensorBoardLogger(loggers.TensorBoardLogger):
    """Writes TensorBoard logs. A failed write gives a warning and ends the logs, but not the training.

    Args:
        save_dir: The logs go into its subfolder ``tensorboard``.
    """

    takes_blocks = True  # it gets every epoch's curves, even if a step has many epochs

    def __init__(self, save_dir: str) -> None:
        super().__init__(save_dir, name="", version="tensorboard", default_hp_metric=False)

    @cached_property
    def experiment(self) -> SummaryWriter:
        return _Writer(self.log_dir)

    def save(self) -> None:
        """The settings are in ``.hydra`` already, so no hparams.yaml is written."""
