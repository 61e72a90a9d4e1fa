"""Back-propagation in plain torch, on any device."""

from typing import Any

import torch
from torch import Tensor

from bptorch.settings import SolverSettings
from bptorch.solvers.base import Solver
from bptorch.solvers.manual_sgd import ManualSGD
from bptorch.solvers.order import row_order
from bptorch.solvers.progress import SMALLEST_RATE, Stop


def batch_rows(settings: SolverSettings, rows: int) -> int:
    return rows if settings.batch_size == "full" else min(int(settings.batch_size), rows)


class Backprop(Solver):
    """Autograd and ``ManualSGD``. Members share each batch, and average over their own rows in it."""

    label = "back-propagation, torch back end"
    curves = (*Solver.curves, "rate")
    threads_in_torch = True
    optimiser: ManualSGD

    def prepare(self) -> None:
        network, problem, settings = self.network, self.problem, self.settings
        self.batch = batch_rows(settings, len(problem.x))
        self.shuffle = settings.shuffle and self.batch < len(problem.x)
        tensors = network.tensors()
        output: dict[str, Any] = {"params": tensors[-2:], "lr": settings.output_rate or settings.rate}
        self.optimiser = ManualSGD(
            [{"params": tensors[:-2]}, output],
            lr=settings.rate,
            momentum=settings.momentum,
            adapt=settings.adapt,
            adapt_step=settings.adapt_step,
            tolerance=settings.tolerance,
            members=network.members,
        )
        self.restart(self.progress.running)

    def state(self) -> dict[str, Tensor]:
        hidden, output = self.optimiser.param_groups
        steps = {f"step.{i}": self.optimiser.last_step(one) for i, one in enumerate(self.network.tensors())}
        return {"rate": hidden["lr"], "output_rate": output["lr"], "error": hidden["error"], **steps}

    def restart(self, members: Tensor) -> None:
        lead = self.optimiser.param_groups[0]
        lead["error"] = torch.where(members, self.measure(), lead["error"])
        for tensor in self.network.tensors():
            self.optimiser.last_step(tensor)[members] = 0

    def epoch(self) -> tuple[Tensor, ...]:
        problem, running, rows = self.problem, self.progress.running, len(self.problem.x)
        order = (
            torch.from_numpy(row_order(self.seed, self.clock, rows)) if self.shuffle else torch.arange(rows)
        )
        self.optimiser.begin_epoch()
        total = self.learn(order.to(problem.x.device, non_blocking=True), running)
        # Summed over a single batch, the error would describe the weights before the epoch's only step.
        error = self.measure() if self.batch == len(problem.x) else total / problem.train_counts
        self.optimiser.end_epoch(error, self.measure, active=running)

        error, rate = (self.optimiser.param_groups[0][key] for key in ("error", "lr"))
        ending = torch.where(rate < SMALLEST_RATE, Stop.STALLED, Stop.RUNNING)
        return error, self.progress.end_epoch(self.network, problem, error, ending), rate

    def learn(self, order: Tensor, running: Tensor) -> Tensor:
        """A step for each batch of these rows. Returns each member's errors, summed on the way."""
        total = torch.zeros_like(running, dtype=torch.float64)
        for batch in order.split(self.batch):
            counts = self.problem.trains_on(batch).sum(1)
            total += self.gradients(batch, counts)
            self.optimiser.step(active=running & (counts > 0))
        return total

    @torch.enable_grad()
    def gradients(self, batch: Tensor, counts: Tensor) -> Tensor:
        """Leave the gradient of these rows' error over ``counts``, and return each member's summed error."""
        problem, network = self.problem, self.network
        own = problem.trains_on(batch)
        self.optimiser.zero_grad()
        total = torch.zeros_like(counts, dtype=torch.float64)
        for part in problem.chunks(max(network.sizes), len(batch)):
            rows = batch[part]
            errors = network.error(network.signals(problem.x[rows])[-1], problem.t[rows])
            sums = errors.where(own[:, part], 0).sum(1)
            (sums / counts.clamp(min=1)).sum().backward()
            total += sums.detach()
        return total

    def measure(self) -> Tensor:
        return self.problem.train_error(self.network)
