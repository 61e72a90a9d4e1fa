"""Back-propagation in plain torch, on any device."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bptorch.nn.manual_sgd import ManualSGD
from bptorch.nn.mlp import joined
from bptorch.nn.shrinkage import STRETCH_ROWS, shrink
from bptorch.solvers.backprop.order import row_order
from bptorch.solvers.base import Solver
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.progress import SMALLEST_RATE, Stop

_PATIENT_UPDATES = 150_000  # ``stop.patience=auto`` waits about this many updates for a gain


class Backprop(Solver):
    """The back end of ``ManualSGD`` that uses autograd; the others derive from it.

    All members get the same batches. Each averages over its training rows in the batch.
    """

    label = "back-propagation, torch back end"
    curves = (*Solver.curves, "rate")
    uses = (
        *("model.init", "model.init_scale", "solver.start", "solver.backend", "solver.batch_size"),
        *("solver.rate", "solver.output_rate", "solver.momentum", "solver.shuffle", "solver.average"),
        *("solver.adapt", "solver.adapt_step", "solver.tolerance", "solver.lasso", "solver.decay"),
    )
    threads_in_torch = True

    @classmethod
    def patience(cls, settings: Hyperparameters, rows: int) -> int:
        return min(max(_PATIENT_UPDATES // math.ceil(rows / settings.batch_rows(rows)), 20), 2_000)

    @classmethod
    def step_work(cls, settings: Hyperparameters, weights: int, rows: int) -> int:
        return settings.batch_rows(rows)

    @cached_property
    def optimiser(self) -> ManualSGD:
        tensors = self.network.tensors()
        settings = self.settings
        output: dict[str, Any] = {"params": tensors[-2:], "lr": settings.output_rate or settings.rate}
        return ManualSGD(
            [{"params": tensors[:-2]}, output],
            lr=settings.rate,
            momentum=settings.momentum,
            adapt=settings.adapt,
            adapt_step=settings.adapt_step,
            tolerance=settings.tolerance,
            members=self.network.members,
            backend=self.train,
        )

    def prepare(self) -> None:
        self.batch = self.settings.batch_rows(len(self.objective.x))
        self.shuffle = self.settings.shuffle and self.batch < len(self.objective.x)
        shrinks = self.settings.lasso or self.settings.decay
        self.stretch = self.batch * max(STRETCH_ROWS // self.batch, 1) if shrinks else len(self.objective.x)
        self.optimiser.param_groups[0]["error"] = self.progress.first_error.clone()
        self.steps()  # creates ΔW now, because a checkpoint contains it

    def penalties(self) -> tuple[float, float]:
        """The lasso and the decay of one update, divided by η. They grow with momentum, as the steps do."""
        rows = len(self.objective.x)
        gain = 1 / (1 - self.optimiser.param_groups[0]["momentum"])
        return gain * self.settings.lasso / math.sqrt(rows), gain * self.settings.decay / rows

    def steps(self) -> list[Tensor]:
        """ΔW of each of the network's ``tensors``."""
        return list(map(self.optimiser.last_step, self.network.tensors()))

    def state(self) -> dict[str, Tensor]:
        return self._scalars() | {f"step.{i}": step for i, step in enumerate(self.steps())}

    def kernel_state(self, names: Sequence[str]) -> list[Tensor]:
        """The named tensors, with one entry per member, for a kernel that does the work of ``Progress``."""
        objective = self.objective
        named = self._scalars() | dict(self.progress.named_buffers())
        named |= {"train_count": objective.train_counts, "held_count": objective.held_counts}
        return [objective.member_fold if name == "fold" else named[name] for name in names]

    def kernel_weights(self) -> list[Tensor]:
        """The weights, ΔW, their average and the kept weights: each (members, parameters)."""
        return [self.network.flatten(), joined(self.steps()), self.progress.average, self.progress.kept]

    def take_kernel_weights(self, weights: Tensor, steps: Tensor, average: Tensor, kept: Tensor) -> None:
        self.network.assign(weights)
        targets = (*self.steps(), self.progress.average, self.progress.kept)
        for tensor, new in zip(targets, (*self.network.tensors(steps), average, kept), strict=True):
            tensor.copy_(new)

    def _scalars(self) -> dict[str, Tensor]:
        rates = self.optimiser.rates
        return {"rate": rates(0), "output_rate": rates(1), "error": self.optimiser.param_groups[0]["error"]}

    def restart(self, members: Tensor) -> None:
        lead = self.optimiser.param_groups[0]
        lead["error"] = torch.where(members, self.measure(), lead["error"])
        for step in self.steps():
            step[members] = 0

    def epoch(self) -> tuple[Tensor, ...]:
        objective = self.objective
        running = self.progress.running
        rows = len(self.objective.x)
        order = (
            torch.from_numpy(row_order(self.seed, self.clock, rows)) if self.shuffle else torch.arange(rows)
        )
        self.optimiser.begin_epoch()
        total = torch.zeros_like(running, dtype=torch.float64)
        for stretch in order.to(objective.x.device, non_blocking=True).split(self.stretch):
            total += self.learn(stretch, running)
            if any(penalties := self.penalties()):
                summed_rate = self.optimiser.rates() * running * math.ceil(len(stretch) / self.batch)
                shrink(list(self.network.weights), *(summed_rate * penalty for penalty in penalties))
        # Summed over a single batch, the error would describe the weights before the epoch's only step.
        error = self.measure() if self.batch == len(objective.x) else total / objective.train_counts
        self.optimiser.end_epoch(error, self.measure, active=running)

        error = self.optimiser.param_groups[0]["error"]
        rate = self.optimiser.rates()
        ending = torch.where(rate < SMALLEST_RATE, Stop.STALLED, Stop.RUNNING)
        return error, self.progress.end_epoch(self.network, objective, error, ending), rate

    def learn(self, order: Tensor, running: Tensor) -> Tensor:
        """Make an update for each batch of these rows. Returns each member's sum of the batches' errors."""
        total = torch.zeros_like(running, dtype=torch.float64)
        for batch in order.split(self.batch):
            counts = self.objective.trains_on(batch).sum(1)
            total += self.gradients(batch, counts)
            self.optimiser.update(running & (counts > 0))
        return total

    @torch.enable_grad()
    def gradients(self, batch: Tensor, counts: Tensor) -> Tensor:
        """Set ``grad`` to the gradient of these rows' error divided by ``counts``.

        Returns each member's summed error.
        """
        objective = self.objective
        network = self.network
        trains_on = objective.trains_on(batch)
        self.optimiser.zero_grad()
        total = torch.zeros_like(counts, dtype=torch.float64)
        for part in objective.chunks(max(network.sizes), len(batch)):
            rows = batch[part]
            errors = objective.errors(network, network.signals(objective.x[rows])[-1], rows)
            sums = errors.where(trains_on[:, part], 0).sum(1)
            (sums / counts.clamp(min=1)).sum().backward()
            total += sums.detach()
        return total

    def measure(self) -> Tensor:
        return self.objective.train_error(self.network)
