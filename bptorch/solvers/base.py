"""What Lightning needs from a solver."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from bptorch.network import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.problem import Problem
from bptorch.solvers.progress import Progress


class Solver(ABC):
    """Moves a network's weights in blocks of epochs. The size of a block never changes the result."""

    label: str  # how the summary names it
    curves: tuple[str, ...] = ("error/train", "error/validation")  # what ``run`` records
    optimiser: torch.optim.Optimizer | None = None

    def __init__(
        self, network: MLP, problem: Problem, progress: Progress, settings: SolverSettings, seed: int
    ) -> None:
        self.network, self.problem, self.progress = network, problem, progress
        self.settings, self.seed = settings, seed

    def run(self, epochs: int) -> np.ndarray:
        """Train until every member has stopped, for at most this many epochs.

        Returns the curves, (epochs run, members, curves), with NaN where a member was not running.
        """
        records = []
        for _ in range(epochs):
            running = self.progress.running
            if not running.any():
                break
            records.append(torch.stack(self.epoch(), dim=1).where(running[:, None], torch.nan))
        return torch.stack(records).cpu().numpy()

    @abstractmethod
    def epoch(self) -> tuple[Tensor, ...]:
        """One epoch of the running members, booked with the progress. Returns each curve's values."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """The solver's live tensors, members first. Copying saved values into them resumes it."""

    @abstractmethod
    def restart(self, members: Tensor) -> None:
        """Drop what is known about these members' weights, which were changed from outside."""
