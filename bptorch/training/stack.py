"""The LightningModule: a stack of networks, of which each step trains a block of epochs."""

import math
import time
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from bptorch.model.fitted import Layer
from bptorch.settings import FitSettings
from bptorch.solvers.base import Solver
from bptorch.solvers.progress import Stop
from bptorch.training.examples import Examples
from bptorch.training.history import Recorder

BLOCK_SECONDS = 0.5  # long enough to hide Lightning's overhead, short enough to watch
_BLOCK_VALUES = 2**19  # epochs times members, which bounds the memory of a block's curves


class Stack(LightningModule):
    def __init__(self, examples: Examples, solver: Solver, settings: FitSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.examples, self.solver, self.settings = examples, solver, settings
        self.network, self.progress, self.problem = solver.network, solver.progress, solver.problem
        self.recorder = Recorder(
            [*solver.curves, "nodes"], self.network.members, self.progress.rule.max_epochs
        )
        self.stages: list[str] = []  # the names of those it has been through
        self.block = 1
        self.until = math.inf  # the value of ``elapsed`` at which this stage ends
        self.elapsed = torch.tensor(0)  # epochs in which any member ran

    def configure_optimizers(self) -> torch.optim.Optimizer | None:
        return self.solver.optimiser

    def training_step(self, *_: Any) -> dict[str, np.ndarray] | None:
        """Returns the block's ``curves``, (epochs, members, curves), and the epochs each member ``ran``."""
        progress = self.progress
        if self.idle:
            return None
        before, started = progress.epochs.numpy(force=True).copy(), time.perf_counter()
        curves = self.solver.run(int(min(self.block, self.until - int(self.elapsed))))
        pace = (time.perf_counter() - started) / len(curves)
        self.block = max(
            1, int(min(BLOCK_SECONDS / (pace + 1e-9), 16 * self.block, _BLOCK_VALUES / len(before)))
        )
        self.elapsed += len(curves)
        after = progress.epochs.numpy(force=True)
        self.recorder.add(before, after, curves, self.nodes)
        return {"curves": curves, "ran": after - before}

    def state(self) -> dict[str, Tensor]:
        """Every live tensor that the rest of training depends on."""
        parts = {"solver": self.solver.state(), "history": self.recorder.state()}
        named = {f"{part}.{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
        return {**self.state_dict(), **named, "elapsed": self.elapsed}

    @property
    def idle(self) -> bool:
        return bool(not self.progress.running.any() or self.elapsed >= self.until)

    @property
    def nodes(self) -> np.ndarray:
        return self.network.mask.sum(1).numpy(force=True)

    @property
    def sound(self) -> list[int]:
        """The members that have not diverged."""
        return (self.progress.stop != Stop.DIVERGED).nonzero()[:, 0].tolist()

    def layers(self, members: list[int]) -> list[list[Layer]]:
        """The weights that these members have kept."""
        return [self.network.member(member, self.progress.kept) for member in members]

    def out_of_fold(self) -> np.ndarray:
        return self.examples.out_of_fold(
            self.layers(self.sound), self.problem.member_fold[self.sound].tolist()
        )

    def validation_error(self) -> float:
        """Infinite if a member diverged, as its fold would go unjudged."""
        return self.examples.error(self.out_of_fold()) if len(self.sound) == self.network.members else np.inf

    def continue_from(self, members: Tensor, flat: Tensor) -> Tensor:
        """Set these members going from other weights, and return the watched error of those."""
        network, problem = self.network, self.problem
        network.assign(torch.where(members[:, None], flat, network.flatten()))
        error = problem.validation_error(network) if problem.validates else problem.train_error(network)
        self.progress.restart(members, flat, error)
        self.solver.restart(members)
        return error
