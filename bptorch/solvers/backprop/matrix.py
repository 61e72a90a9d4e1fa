"""Back-propagation for wide networks in batches: eq. 5 as matrix products in place, without autograd."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from bptorch.nn.functions import FUNCTIONS, SLOPES, misses
from bptorch.nn.mlp import propagate
from bptorch.solvers.backprop.autograd import Backprop

_MOST_SAVED_VALUES = 2**25
_PLANNED_VALUES = 2**20  # rows times members for which the factors of eq. 5 are computed at once
# Some rows' targets, each member's weight for them, and their signals.
Pass = tuple[Tensor, Tensor, list[Tensor]]


class MatrixBackprop(Backprop):
    """Each product δᵀ·O goes straight into ΔW, so no gradient is ever stored."""

    label = "back-propagation, matrix back end"

    def prepare(self) -> None:
        objective = self.objective
        # Rows that every member holds out need not be computed, but picking them would stall a GPU.
        self.skips_held_out = (
            objective.x.is_cpu and objective.validates and len(objective.member_fold.unique()) == 1
        )
        self.saved: tuple[Tensor, list[Pass]] | None = None
        super().prepare()

    @torch.no_grad()
    def learn(self, order: Tensor, running: Tensor) -> Tensor:
        network = self.network
        tensors = self.network.tensors()
        steps = self.steps()
        output_ratio = (self.optimiser.rates(1) / self.optimiser.rates(0)).to(network.mask)[:, None, None]
        saved = self.saved[1] if self.saved and torch.equal(self.saved[0], self._identity()) else None
        # Biases get a third dimension, so that one factor per member serves all tensors.
        tensors, steps = (
            [tensor if tensor.ndim == 3 else tensor[..., None] for tensor in group]
            for group in (tensors, steps)
        )
        total = torch.zeros_like(running, dtype=torch.float64)
        layers = network.layers()
        masks = network.masks
        for batch, trains_on, rate, momentum, moves in self._batches(order, running):
            for step in steps:
                step.mul_(momentum)
            for t, weight, signals in saved or self._passes(batch, trains_on, layers, masks):
                total += (network.error(signals[-1], t) * weight).where(weight > 0, 0).sum(1)
                out = FUNCTIONS[network.output](signals[-1])
                weight = weight[..., None]
                delta = (SLOPES[network.output](misses(t, out), out) * (rate * weight)).where(weight > 0, 0)
                for depth in reversed(range(len(layers))):
                    scaled = (delta * output_ratio if depth == len(masks) else delta).mT
                    steps[2 * depth].baddbmm_(scaled, signals[depth])
                    steps[2 * depth + 1].add_(scaled.sum(2, keepdim=True))
                    if depth:  # a pruned node's outgoing weights are zero, so it gets no δ
                        delta = SLOPES[network.activation](torch.bmm(delta, layers[depth][0]), signals[depth])
            for tensor, step in zip(tensors, steps, strict=True):
                tensor.addcmul_(step, moves)
        return total

    @torch.no_grad()
    def measure(self) -> Tensor:
        """With a full batch, the forward pass that measures one epoch also starts the next."""
        objective = self.objective
        network = self.network
        count = len(self.objective.x)
        values = count * (network.sizes[0] + network.members * sum(network.sizes[1:]))
        if self.batch < count or values > _MOST_SAVED_VALUES or not objective.x.is_cpu:
            return super().measure()
        rows = torch.arange(count)
        passes = list(self._passes(rows, objective.trains_on(rows), network.layers(), network.masks))
        self.saved = self._identity(), passes
        errors = [
            (network.error(signals[-1], t) * weight).where(weight > 0, 0).sum(1).double()
            for t, weight, signals in passes
        ]
        return torch.stack(errors).sum(0) / objective.train_counts

    def _batches(self, order: Tensor, running: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Yield each batch's rows, which members train on them, and each member's factors in eq. 5.

        The factors are η divided by the member's row count, the factor of the old ΔW, and that of the new
        ΔW. A member with no training rows in the batch keeps both ΔW and W.
        """
        rates = self.optimiser.rates()
        momentum = self.optimiser.param_groups[0]["momentum"]
        for rows in order.split(self.batch * max(1, _PLANNED_VALUES // (self.batch * len(running)))):
            trains_on = self.objective.trains_on(rows)
            counts = pad(trains_on, (0, -len(rows) % self.batch)).unflatten(1, (-1, self.batch)).sum(2).T
            move = (running & (counts > 0)).double()
            factors = move * rates / counts.clamp(min=1), 1 - move + move * momentum, move
            columns = (factor.to(self.network.mask)[..., None, None].unbind() for factor in factors)
            yield from zip(rows.split(self.batch), trains_on.split(self.batch, dim=1), *columns, strict=True)

    def _passes(
        self, batch: Tensor, trains_on: Tensor, layers: list[tuple[Tensor, Tensor]], masks: tuple[Tensor, ...]
    ) -> Iterator[Pass]:
        objective = self.objective
        network = self.network
        if self.skips_held_out:
            batch = batch.masked_select(trains_on[0])
            trains_on = trains_on.new_ones(len(trains_on), len(batch))
        for part in objective.chunks(max(network.sizes), len(batch)):
            x, t, weight = (
                tensor.index_select(0, batch[part]) for tensor in (objective.x, objective.t, objective.weight)
            )
            yield t, trains_on[:, part] * weight, propagate(x, layers, masks, network.activation)

    def _identity(self) -> Tensor:
        return torch.cat([self.network.flatten(), self.network.mask], dim=1)
