"""Networks of one shape that train side by side, with their rows, their solver and their history."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bptorch.blend.features import coded_as_set
from bptorch.ensembles.history import Recorder
from bptorch.ensembles.record import Removal, Snapshot
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.model.part import Layer
from bptorch.nn.mlp import MLP
from bptorch.settings import FitSettings, decided
from bptorch.solvers.backprop.batching import small_batches
from bptorch.solvers.distributed import over_processes
from bptorch.solvers.progress import NEVER, Progress, Stop, StopRule
from bptorch.solvers.registry import batches_by_default, choose_solver, cpu_threads, solvers_of
from bptorch.training.process_state import library_threads

BLOCK_SECONDS = 0.5  # long enough to hide Lightning's overhead, short enough to watch
_BLOCK_VALUES = 2**19  # epochs times members, which bounds the memory of a block's curves
_FIRST_BLOCK = 256  # epochs, at most
_ROWS_FOR_THREADS = 20_000
_TREND_SCALE = 0.5  # of the starting weights, where the networks only correct a linear trend


def needs_folds(training_data: TrainingData, settings: FitSettings) -> bool:
    wanted = settings.stop.patience is not None or settings.prune.name != "none"
    exact = solvers_of(settings)[0].needs_every_row(training_data.layer_sizes(settings), len(training_data.x))
    return wanted and training_data.can_validate and not exact


def copy_state(saved: dict[str, Tensor], live: dict[str, Tensor]) -> None:
    """Copy saved tensors into the live ones of the same keys."""
    if any(key not in live or tensor.shape != live[key].shape for key, tensor in saved.items()):
        raise InputError("The checkpoint does not fit these settings, so it cannot be resumed.")
    for key, tensor in saved.items():
        live[key].detach().copy_(tensor)


def cloned(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor.detach().to("cpu", copy=True) for key, tensor in state.items()}


class Ensemble:
    """Every ``auto`` of the settings is decided here, by the job's size."""

    def __init__(
        self, training_data: TrainingData, settings: FitSettings, validates: bool | None = None
    ) -> None:
        asked, batches = settings.solver, {}
        if batches_by_default(settings):
            batches = small_batches(asked, len(training_data.x), settings.model.activation)
        settings = replace(settings, model=decided(settings.model), solver=decided(asked, **batches))
        self.training_data = training_data = coded_as_set(training_data, settings)
        self.settings = settings
        model, stop, trainer = settings.model, settings.stop, settings.trainer
        sizes = training_data.layer_sizes(settings)
        learnt = training_data.jittered(settings.solver.jitter, settings.seed)
        solver, self.device = choose_solver(settings, sizes, training_data.coding.output, len(learnt.x))
        solver.check_size(settings, sizes, len(learnt.x))
        dtype = torch.float64 if trainer.double or solver.double else torch.float32
        coding = training_data.coding
        self.network = network = MLP(
            sizes,
            model.activation,
            coding.output,
            members=model.members,
            init=model.init,
            init_scale=model.init_scale * (_TREND_SCALE if coding.window else 1),
            seed=settings.seed,
            dtype=dtype,
        )
        if model.init == "normalised":
            network.weights[0].detach().div_(
                float(np.sqrt(np.square(learnt.x[:: 1 + len(learnt.x) // 10_000]).mean()))
            )
        if coding.window:  # start as the trend: what a random start adds would show beyond the training range
            network.weights[-1].detach().zero_()
        validates = needs_folds(training_data, settings) if validates is None else validates
        objective = learnt.objective(model.members, validates, dtype)

        goal = torch.full((model.members,), -1.0, dtype=torch.float64)
        if stop.sse is not None:
            goal = goal.clamp(min=learnt.scaled_sse(stop.sse))
        if stop.mse is not None:
            values = objective.train_counts.double() * sizes[-1]
            goal = goal.clamp(min=training_data.scaled_sse(stop.mse) * values)
        rule = StopRule(
            max_epochs=int(solver.max_epochs(settings)),
            early=stop.patience is not None,
            min_gain=float(stop.min_gain),
            min_fall=1e-4 if coding.task == "classification" else 1e-7,
            average=float(settings.solver.average if "solver.average" in solver.uses else 0),
        )
        usual = stop.patience in ("auto", None)
        self.patience = solver.patience(asked, len(learnt.x)) if usual else int(stop.patience)
        threads = cpu_threads(settings) if self.device.type == "cpu" else 1
        with library_threads(threads if len(learnt.x) >= _ROWS_FOR_THREADS else 1):  # for the first errors
            self.progress = progress = Progress(
                network, objective, rule, self.patience if rule.early else NEVER, goal
            )
            progress.has_goal |= bool(stop.milestones)
            progress.pooled = stop.pooled and validates and model.members > 1 and not progress.has_goal
            self.objective = objective.to(self.device)
            parts = network.to(self.device), self.objective, progress.to(self.device)
            self.solver = over_processes(solver(*parts, settings.solver, settings.seed, threads))
        self.recorder = Recorder([*self.solver.curves, "nodes"], model.members, rule.max_epochs)
        self.elapsed = torch.tensor(0)  # epochs in which any member ran
        self.kept_epoch = torch.zeros_like(progress.epochs)  # each member's, that gave its kept weights
        self.until = math.inf  # the value of ``elapsed`` at which this stage ends
        self.halts: Callable[[], bool] = bool  # whether further work must be left undone; by default, no
        self.stages: list[str] = []  # the names of those that it has been through
        self.removals: list[Removal] = []
        self.snapshots: list[Snapshot] = []
        self.notes: list[str] = []
        self.refitted: Self | None = None  # the same members, after further training on all rows
        self._block = min(self.solver.first_block, _FIRST_BLOCK, max(_BLOCK_VALUES // model.members, 1))

    def train(self, step: Callable[..., np.ndarray], epochs: int | None = None) -> None:
        """One ``step`` of the optimiser: so many epochs, or else as many as take ``BLOCK_SECONDS``."""
        before, started = self.progress.epochs.numpy(force=True).copy(), time.perf_counter()
        errors = self.progress.kept_error.numpy(force=True).copy()
        with self.threads():
            curves = step(epochs=int(min(epochs or self._block, self.until - int(self.elapsed))))
        pace = (time.perf_counter() - started) / len(curves)
        longest = min(BLOCK_SECONDS / (pace + 1e-9), 16 * self._block, _BLOCK_VALUES / len(before))
        self._block = max(1, int(longest))
        self.elapsed += len(curves)
        self.recorder.add(before, self.progress.epochs.numpy(force=True), curves, self.nodes)
        self._note_kept(before, errors, curves[:, :, int(self.objective.validates)])

    def _note_kept(self, before: np.ndarray, errors: np.ndarray, watched: np.ndarray) -> None:
        """A kept error that has changed is one of the block's, which spares each back end the counting."""
        kept = self.progress.kept_error.numpy(force=True)
        epochs = before + 1 + np.nan_to_num(np.abs(watched - kept), nan=np.inf).argmin(axis=0)
        epochs = np.where(kept != errors, epochs, self.kept_epoch.numpy(force=True))
        self.kept_epoch.copy_(torch.from_numpy(epochs) if self.progress.rule.early else self.progress.epochs)

    def threads(self) -> AbstractContextManager[None]:
        return library_threads(self.solver.threads if self.solver.threads_in_torch else 1)

    def state(self) -> dict[str, Tensor]:
        """Every live tensor that the rest of training depends on, under its key in a checkpoint."""
        state = {"elapsed": self.elapsed, "kept_epoch": self.kept_epoch}
        state |= self.network.state_dict(prefix="network.")
        for part, owner in (("progress", self.progress), ("solver", self.solver), ("history", self.recorder)):
            state |= {f"{part}.{key}": tensor for key, tensor in owner.state().items()}
        return state

    @property
    def idle(self) -> bool:
        return bool(not self.progress.running.any() or self.elapsed >= self.until)

    @property
    def nodes(self) -> np.ndarray:
        return self.network.mask.sum(1).numpy(force=True)

    @property
    def healthy(self) -> list[int]:
        """The members that have not diverged."""
        return (self.progress.stop != Stop.DIVERGED).nonzero()[:, 0].tolist()

    @property
    def kept(self) -> list[int]:
        """The members that go into the model."""
        if not (healthy := self.healthy) or self.settings.model.combine != "best":
            return healthy
        return [healthy[int(self.objective.train_error(self.network, self.progress.kept)[healthy].argmin())]]

    def layers(self, members: list[int]) -> list[list[Layer]]:
        """The weights that these members have kept."""
        return [self.network.member(member, self.progress.kept) for member in members]

    def out_of_fold(self) -> np.ndarray:
        folds = self.objective.member_fold[self.healthy].tolist()
        return self.training_data.out_of_fold(self.layers(self.healthy), folds)

    def validation_error(self) -> float:
        """Infinite if a member diverged, as its fold would go unjudged."""
        whole = len(self.healthy) == self.network.members
        return self.training_data.error(self.out_of_fold()) if whole else np.inf

    def continue_from(self, members: Tensor, flat: Tensor, target_error: Tensor | None = None) -> Tensor:
        """Set these members going from other weights, and return the watched error of those.

        With a ``target_error``, they go on only as far as that, and stay stopped if they are there already.
        """
        network, objective, progress = self.network, self.objective, self.progress
        network.assign(torch.where(members[:, None], flat, network.flatten()))
        error = objective.validation_error(network) if objective.validates else objective.train_error(network)
        progress.restart(members, flat, error)
        if target_error is not None:
            progress.target_error[members] = target_error[members]
            progress.stop[members & (progress.pool(progress.kept_error) <= target_error)] = Stop.PATIENCE
        if target_error is None or progress.running.any():  # only running members need the solver's state
            self.solver.restart(members)
        return error
