"""What a solver declares about itself, and what training needs from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bptorch.errors import Limit
from bptorch.messages import Message
from bptorch.nn.mlp import MLP
from bptorch.nn.sizing import hidden_sizes, weight_count
from bptorch.settings import OUTPUTS, ModelSettings
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import Objective
from bptorch.solvers.pooling import train_pooled
from bptorch.solvers.progress import Progress

ALL_WEIGHTS = Limit(50_000_000, "weights in all")


def _start_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # an idle ΔW decays into denormal numbers, which are very slow


class _Epochs(torch.optim.Optimizer):
    """The optimiser of a solver that is not ``ManualSGD``. Lightning counts its steps."""

    def __init__(self, solver: "Solver") -> None:
        super().__init__(solver.network.parameters(), {"lr": 0.0})
        self.backend = solver.train

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"backend": self.backend}

    def step(self, closure: Callable[[], Any] | None = None, *, epochs: int = 1) -> Any:
        if closure:
            closure()
        return self.backend(epochs)


class Solver(ABC):
    """Fits a network's weights in blocks of epochs. The size of a block never changes the result."""

    label: str  # how the summary names it
    uses: tuple[str, ...] = ()  # the solver-specific settings that it reads
    devices: tuple[str, ...] = ("cpu", "gpu")
    outputs: tuple[str, ...] = OUTPUTS  # the output layer's possible functions
    double = False  # whether it always works in float64
    fused = False  # whether a GPU trains a whole block in one launch
    usual_patience = 1  # epochs
    curves: tuple[str, ...] = ("error/train", "error/validation")  # what ``run`` records
    threads_in_torch = False  # whether its threads go to torch's matrix products rather than to ``share_out``
    clock = 0  # a copy of ``progress.clock`` on the host, during a block

    def __init__(
        self,
        network: MLP,
        objective: Objective,
        progress: Progress,
        settings: Hyperparameters,
        seed: int,
        threads: int = 1,
    ) -> None:
        self.network = network
        self.objective = objective
        self.progress = progress
        self.settings = settings
        self.seed = seed
        self.threads = threads
        self.prepare()

    @cached_property
    def optimiser(self) -> Any:
        """The optimiser for Lightning. Its ``step(epochs=n)`` calls ``train``."""
        return _Epochs(self)

    @classmethod
    def hidden_sizes(cls, settings: ModelSettings, inputs: int, outputs: int, rows: int) -> list[int]:
        return hidden_sizes(settings, inputs, outputs)

    @classmethod
    def patience(cls, settings: Hyperparameters, rows: int) -> int:
        """What ``stop.patience=auto`` stands for."""
        return cls.usual_patience

    @classmethod
    def max_epochs(cls, settings: Hyperparameters, limit: int) -> int:
        return limit

    @classmethod
    def needs_every_row(cls, sizes: list[int], rows: int) -> bool:
        """Whether it must train on every row, so that no fold may be held out."""
        return False

    @classmethod
    def step_work(cls, settings: Hyperparameters, weights: int, rows: int) -> int:
        """Multiplications for each weight in one step, as far as a GPU would speed them up."""
        return 0

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        """Refuse a job that is past a limit, before any memory is allocated."""
        weights = members * weight_count(sizes)
        ALL_WEIGHTS.check(weights, "The ensemble", "Lower model.hidden or model.members.")

    @abstractmethod
    def prepare(self) -> None:
        """Set up the solver's own state."""

    def train(self, epochs: int) -> np.ndarray:
        """Call ``run``, with pooled early stopping if ``progress.pooled`` is set."""
        if not self.progress.pooled:
            return self.run(epochs)
        curves = train_pooled(self.progress, self.run, self.averages, epochs, len(self.objective.x))
        self.drop_trail()
        return curves

    def drop_trail(self) -> None:
        """Free the averaged weights of each epoch, which ``averages`` reads. They take much memory."""
        self.trail: list[Any] = []

    def averages(self, epoch: int) -> Tensor:
        """The averaged weights after an epoch of the last ``run``, counting from 0. Only if pooled."""
        return self.trail[epoch]

    def run(self, epochs: int) -> np.ndarray:
        """Train until every member has stopped, for at most this many epochs.

        Returns the curves, (epochs run, members, curves), with NaN where a member was not running.
        """
        records = []
        progress = self.progress
        self.trail = []
        clock = int(progress.clock)
        before = progress.epochs.clone()
        for epoch in range(epochs):
            self.clock = clock + epoch
            running = self.progress.running
            if running.is_cpu and not running.any():  # ``any`` would wait for a GPU
                break
            records.append(torch.stack(self.epoch(), dim=1).where(running[:, None], torch.nan))
            if progress.pooled:
                self.trail.append(progress.average.clone())
        done = (progress.epochs - before).max()
        progress.clock.copy_(clock + done)
        return torch.stack(records)[: int(done)].cpu().numpy()

    def share_out[Job, Result](self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Do independent jobs on the solver's threads.

        An interruption does not wait for them, so ``work`` must not change the solver's tensors.
        """
        return list(self._pool.map(work, jobs))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads, initializer=_start_thread)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    @property
    def first_block(self) -> int:
        """How many epochs are sure to be quick. It is used before any epoch has been timed."""
        return 1

    @property
    def sparsity_methods(self) -> list[str]:
        """The methods, if any, by which it shrinks the weights of irrelevant inputs towards zero."""
        names = {"lasso": "the group lasso", "relevance": "automatic relevance determination"}
        return [
            name
            for key, name in names.items()
            if f"solver.{key}" in self.uses and getattr(self.settings, key)
        ]

    def notes(self) -> list[Message]:
        """What the user should know about this fit."""
        return []

    @abstractmethod
    def epoch(self) -> tuple[Tensor, ...]:
        """Train the running members for one epoch, record it in ``progress``, and return curve values."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """The solver's live tensors, members first. Copying saved values into them resumes it."""

    @abstractmethod
    def restart(self, members: Tensor) -> None:
        """Reset the solver's state for these members, whose weights were changed from outside."""
