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
    file_writer: Any

    def _get_file_writer(self) -> FileWriter:
        self.file_writer = self.file_writer or _EventFile(self.log_dir)
        return self.file_writer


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
