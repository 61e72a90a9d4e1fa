"""Logging to TensorBoard."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from bptorch.training.history import thinned_epochs
from bptorch.training.record import Fit
from bptorch.training.stack import Stack
from bptorch.training.stages import MAIN

_LOGGED_EPOCHS = thinned_epochs(2**48)


class _Logger(TensorBoardLogger):
    def save(self) -> None:
        """The settings are in ``.hydra`` already, so no hparams.yaml is written."""


class Board(Callback):
    """Curves are means over the members, a stopped member counting with its last value.

    A stack that is only a candidate logs under its stage's name.
    """

    def __init__(self, folder: Path) -> None:
        self.logger = _Logger(folder.parent, name="", version=folder.name, default_hp_metric=False)
        self.has_main = False

    def on_train_start(self, trainer: Trainer, stack: Any) -> None:
        self.has_main |= stack.stages[0] == MAIN
        self.prefix = "" if stack.stages[0] == MAIN else f"{stack.stages[0]}/"
        self.latest, self.logged = stack.recorder.latest()[:, :-1], int(stack.elapsed)
        self.started = time.monotonic()
        self.histograms_due = self.started + 1
        if not self.logged:
            self._histograms(stack)

    def on_train_batch_end(self, trainer: Trainer, stack: Any, outputs: Any, *_: Any) -> None:
        if not outputs:
            return
        curves, end = outputs["curves"], int(stack.elapsed)
        start, ran, members = end - len(curves), outputs["ran"], np.arange(curves.shape[1])

        def values_at(epoch: int) -> np.ndarray:
            values = curves[np.minimum(epoch - start, ran) - 1, members]
            return np.where(ran[:, None] > 0, values, self.latest)

        for epoch in _LOGGED_EPOCHS[slice(*np.searchsorted(_LOGGED_EPOCHS, [start, end], side="right"))]:
            self._scalars(stack, values_at(epoch), int(epoch))
        self.latest = values_at(end)
        if (now := time.monotonic()) > self.histograms_due:
            self.histograms_due = 2 * now - self.started
            self._histograms(stack)

    def on_train_end(self, trainer: Trainer, stack: Any) -> None:
        if int(stack.elapsed) > self.logged:
            self._scalars(stack, self.latest, int(stack.elapsed))
        self._histograms(stack)

    def finish(
        self, fit: Fit, settings: dict[str, Any], scores: dict[str, float], plots: dict[str, np.ndarray]
    ) -> None:
        """The winner's curves if it was a candidate, the settings with their scores, and the plots."""
        if not self.has_main:
            epochs, curves = fit.history
            for point, epoch in enumerate(np.nanmax(epochs, axis=1)):
                self._means({name: values[point] for name, values in curves.items()}, int(epoch))
        plain = {
            key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()
        }
        self.logger.log_hyperparams(plain, scores)
        for name, image in plots.items():
            self.logger.experiment.add_image(f"plots/{name}", image[..., :3], dataformats="HWC")
        self.logger.finalize("success")

    def _scalars(self, stack: Stack, values: np.ndarray, epoch: int) -> None:
        columns = zip(stack.recorder.names, [*values.T, stack.nodes], strict=True)
        self._means({self.prefix + name: column for name, column in columns}, epoch)
        self.logged = epoch

    def _means(self, curves: dict[str, np.ndarray], epoch: int) -> None:
        finite = {name: values[np.abs(values) < 1e38] for name, values in curves.items()}
        self.logger.log_metrics(
            {name: float(values.mean()) for name, values in finite.items() if len(values)}, epoch
        )

    def _histograms(self, stack: Stack) -> None:
        for depth, weight in enumerate(stack.network.weights, start=1):
            values = weight.numpy(force=True).ravel()
            values = values[:: 1 + len(values) // 100_000]
            if len(values := values[(values != 0) & (np.abs(values) < 1e30)].astype(float)):
                tag = f"{self.prefix}weights/layer_{depth}"
                self.logger.experiment.add_histogram(tag, values, int(stack.elapsed), bins=48)
