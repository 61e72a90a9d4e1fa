"""Back-propagation for wide networks in batches: eq. 5 as matrix products in place, without autograd."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from bptorch.network import activate, propagate
from bptorch.solvers.backprop import Backprop

_MOST_SAVED_VALUES = 2**25
_PLANNED_VALUES = 2**20  # rows times members whose shares in their batches are worked out at once
Pass = tuple[Tensor, Tensor, list[Tensor]]  # some rows' targets, who learns them, and their signals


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
    def learn(self, order: Tensor, running: Tensor) -> Tensor:
        network, (hidden, output) = self.network, self.optimiser.param_groups
        layers, masks = network.layers(), network.masks
        steps = [
            (self.optimiser.last_step(weight), self.optimiser.last_step(bias)[..., None])
            for weight, bias in layers
        ]
        tensors = [part for weight, bias in layers for part in (weight, bias[..., None])]
        all_steps = [part for pair in steps for part in pair]
        output_ratio = (output["lr"] / hidden["lr"]).to(network.mask)[:, None, None]
        saved = self.saved[1] if self.saved and torch.equal(self.saved[0], self._identity()) else None
        total = torch.zeros_like(running, dtype=torch.float64)
        for batch, own, pace, keep, move in self._batches(order, running):
            for step in all_steps:
                step.mul_(keep)
            for t, learns, signals in saved or self._passes(batch, own, layers, masks):
                total += network.error(signals[-1], t).where(learns, 0).sum(1)
                out = activate(network.output, signals[-1])
                delta = (_through(network.output, t - out, out) * pace).where(learns[..., None], 0)
                for depth in reversed(range(len(layers))):
                    push = (delta * output_ratio if depth == len(masks) else delta).mT
                    steps[depth][0].baddbmm_(push, signals[depth])
                    steps[depth][1].add_(push.sum(2, keepdim=True))
                    if depth:  # a pruned node's outgoing weights are zero, so it gets no δ
                        delta = _through(
                            network.activation, torch.bmm(delta, layers[depth][0]), signals[depth]
                        )
            for tensor, step in zip(tensors, all_steps, strict=True):
                tensor.addcmul_(step, move)
        return total

    @torch.no_grad()
    def measure(self) -> Tensor:
        """With a full batch, the forward pass that measures one epoch also starts the next."""
        problem, network, count = self.problem, self.network, len(self.problem.x)
        values = count * (network.sizes[0] + network.members * sum(network.sizes[1:]))
        if self.batch < count or values > _MOST_SAVED_VALUES or not problem.x.is_cpu:
            return super().measure()
        rows = torch.arange(count)
        passes = list(self._passes(rows, problem.trains_on(rows), network.layers(), network.masks))
        self.saved = self._identity(), passes
        errors = [
            network.error(signals[-1], t).where(learns, 0).sum(1).double() for t, learns, signals in passes
        ]
        return torch.stack(errors).sum(0) / problem.train_counts

    def _batches(self, order: Tensor, running: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Each batch's rows and who learns them, and for each member eq. 5's factors: η over its rows, that
        of the old ΔW, and that of the new one. A member with nothing to learn keeps both ΔW and W.
        """
        hidden, like = self.optimiser.param_groups[0], self.network.mask
        for rows in order.split(self.batch * max(1, _PLANNED_VALUES // (self.batch * len(running)))):
            own = self.problem.trains_on(rows)
            counts = pad(own, (0, -len(rows) % self.batch)).unflatten(1, (-1, self.batch)).sum(2).T
            move = (running & (counts > 0)).double()
            factors = move * hidden["lr"] / counts.clamp(min=1), 1 - move + move * hidden["momentum"], move
            columns = (factor.to(like)[..., None, None].unbind() for factor in factors)
            yield from zip(rows.split(self.batch), own.split(self.batch, dim=1), *columns, strict=True)

    def _passes(
        self, batch: Tensor, own: Tensor, layers: list[tuple[Tensor, Tensor]], masks: tuple[Tensor, ...]
    ) -> Iterator[Pass]:
        problem, network = self.problem, self.network
        if self.sifts:
            batch = batch.masked_select(own[0])
            own = own.new_ones(len(own), len(batch))
        for part in problem.chunks(max(network.sizes), len(batch)):
            x, t = (values.index_select(0, batch[part]) for values in (problem.x, problem.t))
            yield t, own[:, part], propagate(x, layers, masks, network.activation)

    def _identity(self) -> Tensor:
        return torch.cat([self.network.flatten(), self.network.mask], dim=1)


def _through(function: str, blame: Tensor, out: Tensor) -> Tensor:
    """f′·blame, in one pass over memory."""
    return (
        blame
        if function in ("linear", "softmax")
        else getattr(torch.ops.aten, f"{function}_backward")(blame, out)
    )
