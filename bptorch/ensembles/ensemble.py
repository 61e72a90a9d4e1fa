"""Networks of one shape that train side by side, with their rows, their solver and their history."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from bptorch.ensembles.history import Recorder
from bptorch.ensembles.recipe import Recipe
from bptorch.ensembles.record import Removal, Snapshot
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.model.part import Layer
from bptorch.nn.mlp import MLP
from bptorch.sampling import sample
from bptorch.solvers.distributed import over_processes
from bptorch.solvers.progress import NEVER, Progress, Stop, StopRule
from bptorch.solvers.torch_threads import library_threads

MAIN = "training"  # the name of the ensemble whose curves are logged as those of the run
BLOCK_SECONDS = 0.5  # long enough to hide Lightning's overhead, and short enough to show progress
_BLOCK_VALUES = 2**19  # epochs times members, which bounds the memory of a block's curves
_FIRST_BLOCK = 256  # the most epochs in the first block
_ROWS_FOR_THREADS = 20_000
_SCALE_ROWS = 10_000  # rows that are sampled to estimate the scale of the features


def copy_state(saved: dict[str, Tensor], live: dict[str, Tensor]) -> None:
    """Copy saved tensors into the live ones of the same keys."""
    if any(key not in live or tensor.shape != live[key].shape for key, tensor in saved.items()):
        raise InputError(
            "checkpoint_misfit", "The checkpoint does not fit these settings, so it cannot be resumed."
        )
    for key, tensor in saved.items():
        live[key].detach().copy_(tensor)


def cloned(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor.detach().to("cpu", copy=True) for key, tensor in state.items()}


class Ensemble:
    """Networks of one shape, built from a recipe. ``name`` identifies the ensemble within its fit."""

    def __init__(self, data: TrainingData, recipe: Recipe, name: str = MAIN) -> None:
        self.data = data
        self.recipe = recipe
        self.name = name
        rows = data.jittered(recipe.jitter, recipe.seed)
        stop = recipe.stop
        self.network = network = _starting_network(recipe, rows.x)
        objective = rows.objective(recipe.members, recipe.validates, recipe.dtype)
        goal = torch.full((recipe.members,), -1.0, dtype=torch.float64)
        if stop.sse is not None:
            goal = goal.clamp(min=rows.scaled_sse(stop.sse))
        if stop.mse is not None:
            values = objective.train_counts.double() * recipe.sizes[-1]
            goal = goal.clamp(min=data.scaled_sse(stop.mse) * values)
        rule = StopRule(
            max_epochs=stop.max_epochs,
            early=stop.patience is not None,
            min_gain=float(stop.min_gain),
            min_fall=1e-4 if data.classifies else 1e-7,
            average=float(recipe.hyperparameters.average if "solver.average" in recipe.solver.uses else 0),
        )
        threads = recipe.threads if len(rows.x) >= _ROWS_FOR_THREADS else 1
        with library_threads(threads):  # to compute the starting errors
            self.progress = progress = Progress(network, objective, rule, stop.patience or NEVER, goal)
            progress.has_goal |= bool(stop.milestones)
            progress.pooled = (
                stop.pooled and recipe.validates and recipe.members > 1 and not progress.has_goal
            )
            self.objective = objective.to(recipe.device)
            parts = network.to(recipe.device), self.objective, progress.to(recipe.device)
            solver = recipe.solver(*parts, recipe.hyperparameters, recipe.seed, recipe.threads)
            self.solver = over_processes(solver)
        self.recorder = Recorder([*self.solver.curves, "nodes"], recipe.members, rule.max_epochs)
        self.elapsed = torch.tensor(0)  # epochs in which any member ran
        self.kept_epoch = torch.zeros_like(progress.epochs)  # the epoch of each member's kept weights
        self.removals: list[Removal] = []
        self.snapshots: list[Snapshot] = []
        self.notes: list[Message] = []
        self.refitted: Ensemble | None = None  # the same members, after further training on all rows
        self._block = min(self.solver.first_block, _FIRST_BLOCK, max(_BLOCK_VALUES // recipe.members, 1))

    def train(self, step: Callable[..., np.ndarray], epochs: int | None = None) -> None:
        """Train one block with the optimiser's ``step``: ``epochs`` epochs, or about ``BLOCK_SECONDS``."""
        before = self.progress.epochs.numpy(force=True).copy()
        started = time.perf_counter()
        errors = self.progress.kept_error.numpy(force=True).copy()
        with self.threads():
            curves = step(epochs=epochs or self._block)
        pace = (time.perf_counter() - started) / len(curves)
        longest = min(BLOCK_SECONDS / (pace + 1e-9), 16 * self._block, _BLOCK_VALUES / len(before))
        self._block = max(1, int(longest))
        self.elapsed += len(curves)
        self.recorder.add(before, self.progress.epochs.numpy(force=True), curves, self.nodes)
        self._note_kept(before, errors, curves[:, :, int(self.objective.validates)])

    def _note_kept(self, before: np.ndarray, errors: np.ndarray, watched: np.ndarray) -> None:
        """Find the epoch of each member's kept weights, so that the back ends need not track it.

        If a member's kept error has changed, the new value is one of this block's ``watched`` errors.
        """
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
        return not self.progress.running.any()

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
        if not (healthy := self.healthy) or not self.recipe.keeps_best:
            return healthy
        return [healthy[int(self.objective.train_error(self.network, self.progress.kept)[healthy].argmin())]]

    def layers(self, members: list[int]) -> list[list[Layer]]:
        """The weights that these members have kept."""
        return [self.network.member(member, self.progress.kept) for member in members]

    def out_of_fold(self) -> np.ndarray:
        folds = self.objective.member_fold[self.healthy].tolist()
        return self.data.out_of_fold(self.layers(self.healthy), folds)

    def validation_error(self) -> float:
        """The out-of-fold error. It is infinite if a member diverged, as its fold has no predictions."""
        complete = len(self.healthy) == self.network.members
        return self.data.error(self.out_of_fold()) if complete else np.inf

    def continue_from(self, members: Tensor, flat: Tensor, target_error: Tensor | None = None) -> Tensor:
        """Continue training these members from the weights ``flat``, and return the error of those weights.

        That is the validation error, or the training error if there are no folds. With a ``target_error``,
        the members train only until they reach it, and stay stopped if they have reached it already.
        """
        network = self.network
        objective = self.objective
        progress = self.progress
        network.assign(torch.where(members[:, None], flat, network.flatten()))
        error = objective.validation_error(network) if objective.validates else objective.train_error(network)
        progress.restart(members, flat, error)
        if target_error is not None:
            progress.target_error[members] = target_error[members]
            progress.stop[members & (progress.pool(progress.kept_error) <= target_error)] = Stop.PATIENCE
        if target_error is None or progress.running.any():  # only running members need the solver's state
            self.solver.restart(members)
        return error


def _starting_network(recipe: Recipe, x: np.ndarray) -> MLP:
    network = MLP(
        recipe.sizes,
        recipe.activation,
        recipe.output,
        members=recipe.members,
        init=recipe.init,
        init_scale=recipe.init_scale,
        seed=recipe.seed,
        dtype=recipe.dtype,
    )
    if recipe.init == "normalised":
        network.weights[0].detach().div_(float(np.sqrt(np.square(sample(x, _SCALE_ROWS)).mean())))
    if recipe.zero_output:
        network.weights[-1].detach().zero_()
    return network
