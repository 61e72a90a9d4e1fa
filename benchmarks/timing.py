"""Training rows per second: by bptorch through a whole Lightning run, and by its Python peers."""

import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from bptorch import reference
from bptorch.blend.candidates import Candidate
from bptorch.data.dataset import Dataset
from bptorch.ensembles.checkpoints import Checkpoints, JobCheckpoint
from bptorch.ensembles.context import Context
from bptorch.ensembles.training_data import TrainingData
from bptorch.settings import (
    FitSettings,
    ModelSettings,
    PruneSettings,
    SolverSettings,
    StopSettings,
    TrainerSettings,
)
from bptorch.solvers.backprop.order import row_order
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.event_file import TensorBoardLogger
from bptorch.training.trainer import Plugins, TrainerLoop

RATE = 0.002
MOMENTUM = 0.5


@dataclass(frozen=True)
class Job:
    """Noisy rows for a network of these sizes. Several outputs are classes, under softmax."""

    sizes: list[int]
    rows: int = 1_000
    batch: int = 1

    @property
    def name(self) -> str:
        return "-".join(map(str, self.sizes))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.rows, self.sizes[0]), np.float32)
        mix = rng.standard_normal((self.sizes[0], self.sizes[-1])) / self.sizes[0] ** 0.5
        y = np.sin(2 * x @ mix) + 0.3 * rng.standard_normal((self.rows, self.sizes[-1]))
        return x, y.argmax(axis=1) if self.sizes[-1] > 1 else y[:, 0]

    def settings(
        self, members: int, backend: str = "auto", threads: int = 1, accelerator: str = "cpu"
    ) -> FitSettings:
        return FitSettings(
            ModelSettings(self.sizes[1:-1], members=members),
            SolverSettings(rate=RATE, momentum=MOMENTUM, batch_size=self.batch, backend=backend),
            PruneSettings("none"),
            StopSettings(max_epochs=10**9, patience=10**9),
            TrainerSettings(accelerator, threads=threads),
        )

    def training_data(self, settings: FitSettings) -> TrainingData:
        x, y = self.data()
        frames = pd.DataFrame(x).rename(columns=str), pd.DataFrame({"y": y})
        dataset = Dataset.of(*frames, "classification" if self.sizes[-1] > 1 else "regression")
        return TrainingData.of(dataset, settings)


def check_against_reference(job: Job, settings: FitSettings) -> None:
    """Check on a few rows that one epoch of the timed kernel gives the reference's weights."""
    small = replace(job, rows=max(64, 12 * job.sizes[-1]))
    training_data = small.training_data(settings)
    ensemble = Candidate.of(training_data, settings).ensemble(training_data)
    network = ensemble.network
    member = settings.model.members - 1
    start = [(weight.astype(float), bias.astype(float)) for weight, bias in network.member(member)]
    trainer = reference.Trainer(
        reference.Network(start, network.activation, network.output),
        training_data.x.astype(float),
        training_data.t.astype(float),
        RATE,
        MOMENTUM,
        batch_size=job.batch,
        held_out=list(np.flatnonzero(training_data.folds == member % 8)),
    )
    trainer.epoch(list(row_order(settings.seed, 0, small.rows)))
    ensemble.solver.run(1)
    for ours, theirs in zip(network.member(member), trainer.network.layers, strict=True):
        np.testing.assert_allclose(np.column_stack(ours), np.column_stack(theirs), atol=2e-6)


def our_rate(job: Job, settings: FitSettings, seconds: float) -> float:
    """With validation, TensorBoard and checkpoints on. Only the rows that a member trains on count."""
    check_against_reference(job, settings)  # this also compiles the kernel
    training_data = job.training_data(settings)
    with tempfile.TemporaryDirectory() as folder:
        loggers = [TensorBoardLogger(folder)]
        checkpoints = Checkpoints(training_data.dataset)
        checkpoints.path = Path(folder, "checkpoint")
        loop = TrainerLoop(Plugins([], loggers, [Board(loggers)]), training_data.dataset, settings)
        ensemble = Candidate.of(training_data, settings).ensemble(training_data)
        started = time.perf_counter()
        Context(loop, JobCheckpoint(checkpoints)).timed(seconds).train(ensemble)
        elapsed = time.perf_counter() - started
    return int((ensemble.progress.epochs * ensemble.objective.train_counts).sum()) / elapsed


def _rate(epoch: Callable[[], object], rows: int, seconds: float) -> float:
    epoch()
    epochs = 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        epoch()
        epochs += 1
    return epochs * rows / elapsed


def sklearn_rate(job: Job, seconds: float) -> float:
    x, y = job.data()
    epochs = 1
    model = (MLPClassifier if job.sizes[-1] > 1 else MLPRegressor)(
        hidden_layer_sizes=job.sizes[1:-1],
        activation="tanh",
        solver="sgd",
        alpha=0,
        batch_size=job.batch,
        learning_rate_init=RATE,
        momentum=MOMENTUM,
        nesterovs_momentum=False,
        n_iter_no_change=10**9,
        random_state=0,
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        while True:  # one long fit, so that its checks of the data do not count against it
            started = time.perf_counter()
            model.set_params(max_iter=epochs).fit(x, y.astype(np.float32))
            if (elapsed := time.perf_counter() - started) > seconds / 2:
                return epochs * job.rows / elapsed
            epochs *= 2


def torch_rate(job: Job, seconds: float, device: str = "cpu") -> float:
    """The plain loop of a PyTorch tutorial, on one thread."""
    x, y = (torch.from_numpy(part).to(device) for part in job.data())
    layers = [part for pair in pairwise(job.sizes) for part in (torch.nn.Linear(*pair), torch.nn.Tanh())]
    model = torch.nn.Sequential(*layers[:-1]).to(device)
    optimiser = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)
    loss = torch.nn.CrossEntropyLoss() if job.sizes[-1] > 1 else torch.nn.MSELoss()
    y = y if job.sizes[-1] > 1 else y.float()[:, None]

    def epoch() -> float:
        for rows in torch.randperm(len(x), device=device).split(job.batch):
            optimiser.zero_grad()
            error = loss(model(x[rows]), y[rows])
            error.backward()
            optimiser.step()
        return error.item()

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return _rate(epoch, job.rows, seconds)
    finally:
        torch.set_num_threads(before)
