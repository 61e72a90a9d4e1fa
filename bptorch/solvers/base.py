"""What Lightning needs from a solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from bptorch.network import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.problem import Problem
from bptorch.solvers.progress import Progress

Job = TypeVar("Job")
Result = TypeVar("Result")


def _start_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # an idle ΔW decays into denormal numbers, which are very slow


class Solver(ABC):
    """Moves a network's weights in blocks of epochs. The size of a block never changes the result."""

    label: str  # how the summary names it
    curves: tuple[str, ...] = ("error/train", "error/validation")  # what ``run`` records
    threads_in_torch = False  # whether its threads go to torch's matrix products rather than to ``share_out``
    clock = 0  # the progress's, as the host knows it during a block
    optimiser: torch.optim.Optimizer | None = None

    def __init__(
        self,
        network: MLP,
        problem: Problem,
        progress: Progress,
        settings: SolverSettings,
        seed: int,
        threads: int = 1,
    ) -> None:
        self.network, self.problem, self.progress = network, problem, progress
        self.settings, self.seed, self.threads = settings, seed, threads
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Set up the solver's own state."""

    def run(self, epochs: int) -> np.ndarray:
        """Train until every member has stopped, for at most this many epochs.

        Returns the curves, (epochs run, members, curves), with NaN where a member was not running.
        """
        records, progress = [], self.progress
        clock, before = int(progress.clock), progress.epochs.clone()
        for epoch in range(epochs):
            self.clock = clock + epoch
            running = self.progress.running
            if running.is_cpu and not running.any():  # asking a GPU means waiting for it
                break
            records.append(torch.stack(self.epoch(), dim=1).where(running[:, None], torch.nan))
        done = (progress.epochs - before).max()
        progress.clock.copy_(clock + done)
        return torch.stack(records)[: int(done)].cpu().numpy()

    def share_out(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Do independent jobs on the solver's threads.

        An interruption does not wait for them, so ``work`` must leave the solver's tensors alone.
        """
        return list(self._pool.map(work, jobs))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads, initializer=_start_thread)

    def notes(self) -> list[str]:
        """What the user should know about how this went."""
        return []

    @abstractmethod
    def epoch(self) -> tuple[Tensor, ...]:
        """One epoch of the running members, booked with the progress. Returns each curve's values."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """The solver's live tensors, members first. Copying saved values into them resumes it."""

    @abstractmethod
    def restart(self, members: Tensor) -> None:
        """Drop what is known about these members' weights, which were changed from outside."""
