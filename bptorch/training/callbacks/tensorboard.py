"""What the command logs beside the module's metrics: curves, histograms, plots and scores."""

import io
import time
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary

from bptorch.ensembles.record import FitRecord, History
from bptorch.sampling import sample


class Board(Callback):
    """Logs curves and weight histograms to TensorBoard. A candidate logs under its stage's name."""

    def __init__(self, loggers: Sequence[Logger]) -> None:
        self.boards = [logger for logger in loggers if isinstance(logger, TensorBoardLogger)]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.started = self.due = time.monotonic()
        self.on_train_batch_end(trainer, module)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.loggers and (now := time.monotonic()) >= self.due:
            self.due = 1 + 2 * now - self.started
            self._histograms(module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.loggers:
            return
        self._histograms(module)
        if module.prefix:
            self._curves(module.ensemble.recorder.history(), module.prefix)

    def finish(
        self, fit: FitRecord, settings: dict[str, Any], scores: dict[str, float], plots: dict[str, bytes]
    ) -> None:
        """Log the model's curves, the settings with their scores, and the plots, which are PNG files."""
        self._curves(fit.history, "")
        for board in self.boards:
            board.log_hyperparams(settings, scores)
            for name, png in plots.items():
                width, height = Image.open(io.BytesIO(png)).size
                image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=png)
                summary = Summary(value=[Summary.Value(tag=f"plots/{name}", image=image)])
                board.experiment.file_writer.add_summary(summary)
            board.finalize("success")

    def _curves(self, history: History, prefix: str) -> None:
        """Log the means over the members. A stopped member counts with its last value."""
        for name, curve in history.curves.items():
            means = pd.DataFrame(curve).ffill().where(lambda values: values.abs() < 1e38).mean(axis=1)
            for board, point in product(self.boards, means.dropna().index):
                board.experiment.add_scalar(
                    prefix + name, means[point], int(np.nanmax(history.epochs[point]))
                )

    def _histograms(self, module: Any) -> None:
        for board, (depth, weight) in product(self.boards, enumerate(module.network.weights, start=1)):
            values = sample(weight.numpy(force=True).ravel(), 100_000).astype(float)
            if len(values := values[(values != 0) & (np.abs(values) < 1e30)]):
                tag = f"{module.prefix}weights/layer_{depth}"
                board.experiment.add_histogram(tag, values, int(module.ensemble.elapsed), bins=48)
