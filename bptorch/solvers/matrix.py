"""Back-propagation for wide networks in batches: eq. 5 as matrix products in place, without autograd."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bptorch.network import activate, slope
from bptorch.solvers.backprop import Backprop

_MOST_SAVED_VALUES = 2**25
Pass = tuple[Tensor, list[Tensor]]  # some rows, and the network's signals for them


class MatrixBackprop(Backprop):
    """Each product δᵀ·O goes straight into ΔW, so no gradient is ever stored."""

    label = "back-propagation, matrix back end"

    def prepare(self) -> None:
        problem = self.problem
        # Rows that every member holds out need not be computed, but picking them would hold up a GPU.
        self.sifts = problem.x.is_cpu and problem.validates and len(problem.member_fold.unique()) == 1
        self.saved: tuple[Tensor, list[Pass]] | None = None
        super().prepare()

    @torch.no_grad()
    def learn(self, batch: Tensor, running: Tensor) -> Tensor:
        problem, network, optimiser = self.problem, self.network, self.optimiser
        hidden, output = optimiser.param_groups
        counts = problem.trains_on(batch).sum(1)
        moves = (running & (counts > 0)).to(problem.x.dtype)[:, None, None]
        keep = 1 - moves * (1 - hidden["momentum"])
        pace = (hidden["lr"] / counts.clamp(min=1)).to(moves)[:, None, None] * moves
        output_ratio = (output["lr"] / hidden["lr"]).to(moves)[:, None, None]
        layers = network.layers()
        steps = [
            (optimiser.last_step(weight).mul_(keep), optimiser.last_step(bias).mul_(keep[:, 0]))
            for weight, bias in layers
        ]

        total = torch.zeros_like(running, dtype=torch.float64)
        for rows, signals in self._saved_passes() or self._passes(batch):
            own, targets, out = (
                problem.trains_on(rows),
                problem.t[rows],
                activate(network.output, signals[-1]),
            )
            total += network.error(signals[-1], targets).where(own, 0).sum(1)
            delta = ((targets - out) * slope(network.output, out) * pace).where(own[..., None], 0)
            for depth in reversed(range(len(layers))):
                push = delta * output_ratio if depth == len(layers) - 1 else delta
                steps[depth][0].baddbmm_(push.mT, signals[depth])
                steps[depth][1].add_(push.sum(1))
                if depth:  # a pruned node's outgoing weights are zero, so it gets no δ
                    delta = _through(network.activation, delta @ layers[depth][0], signals[depth])
        for (weight, bias), (weight_step, bias_step) in zip(layers, steps, strict=True):
            weight.addcmul_(weight_step, moves)
            bias.addcmul_(bias_step, moves[:, 0])
        return total

    @torch.no_grad()
    def measure(self) -> Tensor:
        """With a full batch, the forward pass that measures one epoch also starts the next."""
        problem, network, count = self.problem, self.network, len(self.problem.x)
        values = count * (network.sizes[0] + network.members * sum(network.sizes[1:]))
        if self.batch < count or values > _MOST_SAVED_VALUES or not problem.x.is_cpu:
            return super().measure()
        self.saved = self._identity(), list(self._passes(torch.arange(count)))
        total = torch.zeros_like(problem.member_fold, dtype=torch.float64)
        for rows, signals in self.saved[1]:
            total += network.error(signals[-1], problem.t[rows]).where(problem.trains_on(rows), 0).sum(1)
        return total / problem.train_counts

    def _passes(self, batch: Tensor) -> Iterator[Pass]:
        problem = self.problem
        if self.sifts:
            batch = batch[problem.trains_on(batch)[0]]
        for part in problem.chunks(max(self.network.sizes), len(batch)):
            yield batch[part], self.network.signals(problem.x.index_select(0, batch[part]))

    def _saved_passes(self) -> list[Pass] | None:
        return self.saved[1] if self.saved and torch.equal(self.saved[0], self._identity()) else None

    def _identity(self) -> Tensor:
        return torch.cat([self.network.flatten(), self.network.mask], dim=1)


def _through(activation: str, blame: Tensor, out: Tensor) -> Tensor:
    """f′·blame in one pass over memory."""
    return getattr(torch.ops.aten, f"{activation}_backward")(blame, out)
