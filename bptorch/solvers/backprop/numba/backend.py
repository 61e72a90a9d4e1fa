"""Back-propagation through the compiled kernel, on the tensors of ``ManualSGD``."""

from functools import cache
from typing import Any

import numpy as np
import torch

from bptorch.settings import RATE_RULES
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.backprop.compiling import compiled

from .batches import MOST_ROWS, Batch
from .epochs import SCALARS, Flat, MemberState, Memory, Settings, train_block
from .layout import Layout, aligned, choose_lanes
from .sweeps import Rows
from .vectors import Lanes

TAILORED_WORK = 1e11  # weight updates: about half a minute
_MOST_TAILORED_WEIGHTS = 500
_FIRST_WORK = 500_000_000  # weight updates: about a tenth of a second


@cache
def _kernel(lanes: Lanes, batched: bool) -> Any:
    return compiled(train_block, repr((lanes, batched)))


class CompiledBackprop(Backprop):
    """Members train in groups that fill a vector's lanes. The groups are divided among the threads."""

    label = "back-propagation, compiled back end"
    devices = ("cpu",)
    threads_in_torch = False

    def prepare(self) -> None:
        super().prepare()
        network = self.network
        objective = self.objective
        self.first_patience = int(self.progress.patience.min())
        self.dtype = objective.x.numpy().dtype
        self.lanes = lanes = choose_lanes(
            network.sizes, objective.ensemble_size, 8 * self.dtype.itemsize, self.batch > 1
        )
        self.layout = Layout(network.sizes, network.activation, network.output, lanes)
        # A group whose members all hold out one fold skips its rows, instead of computing them for nothing.
        member_fold = objective.member_fold.numpy()
        group_by_fold = network.members >= len(set(member_fold)) * lanes.members
        order = member_fold.argsort(kind="stable") if group_by_fold else np.arange(network.members)
        self.groups = np.split(order, range(lanes.members, network.members, lanes.members))
        folds = [tuple(member_fold[group].tolist()) for group in self.groups]
        row_fold = objective.row_fold.numpy().astype(self.dtype)
        numbers = np.arange(len(row_fold))
        shared = {pattern: self._rows(pattern, numbers, row_fold) for pattern in set(folds)}
        self.rows = [shared[pattern] for pattern in folds]

    @property
    def first_block(self) -> int:
        return max(_FIRST_WORK // (len(self.objective.x) * self.progress.kept.numel()), 1)

    def run(self, epochs: int) -> np.ndarray:
        network = self.network
        progress = self.progress
        lead = self.optimiser.param_groups[0]
        numbers = [float(lead[key]) for key in ("momentum", "adapt_step", "tolerance")]
        numbers += self.penalties()
        rule = RATE_RULES.index(lead["adapt"])
        settings = Settings(
            self.batch,
            self.stretch,
            bool(self.shuffle),
            int(self.seed),
            rule,
            progress.has_goal,
            progress.pooled,
            progress.rule,
            *numbers,
        )
        tensors = self.kernel_state(MemberState._fields)
        state = [tensor.numpy().copy() for tensor in tensors]
        weights = np.stack(self.kernel_weights())
        curves = np.full((epochs, network.members, len(self.curves)), np.nan)
        lanes = (
            self.lanes._replace(table=tuple(self.layout.table.tolist())) if self._is_long() else self.lanes
        )
        clock = int(progress.clock)
        kernel = _kernel(lanes, self.batch > 1)

        running = progress.running.numpy()
        masks = network.mask.numpy()
        layout = self.layout
        groups = [
            (group, rows) for group, rows in zip(self.groups, self.rows, strict=True) if running[group].any()
        ]
        # One large array gets huge memory pages, so far fewer pages have to be requested.
        trail_epochs = epochs if progress.pooled else 0
        shape = len(groups), trail_epochs, layout.weight_vectors * lanes.nodes, lanes.members
        self.trail = []  # frees the previous trail before the next is allocated
        trails = aligned(shape, self.dtype, np.empty)

        def train(index: int) -> int:
            group, rows = groups[index]
            flat = Flat(weights, group, layout.weight_slots)
            memory = self._memory(masks[group], trails[index])
            entries = MemberState(*(column[group] for column in state))
            group_curves = np.full((epochs, len(group), len(self.curves)), np.nan)
            done = kernel(lanes, flat, memory, rows, entries, settings, clock, group_curves)
            curves[:done, group] = group_curves[:done]
            for column, entry in zip(state, entries, strict=True):
                column[group] = entry
            return done

        counts = self.share_out(train, range(len(groups)))
        self.trail = [
            (group, trail[:count]) for (group, _), trail, count in zip(groups, trails, counts, strict=True)
        ]
        done = max(counts)
        for tensor, array in zip(tensors, state, strict=True):
            tensor.copy_(torch.from_numpy(array))
        self.take_kernel_weights(*torch.from_numpy(weights))
        progress.clock += done
        return curves[:done]

    def averages(self, epoch: int) -> torch.Tensor:
        flat = self.progress.average.numpy().copy()
        for group, trail in self.trail:
            flat[group] = trail[min(epoch, len(trail) - 1)].take(self.layout.weight_slots, 0).T[: len(group)]
        return torch.from_numpy(flat)

    def _is_long(self) -> bool:
        """Whether the run is expected to last long enough to repay a kernel for this exact shape.

        Its results are the same bit for bit. Only small networks gain, as loop overhead matters to them.
        """
        progress = self.progress
        weights = self.progress.kept.shape[1]
        sure = 0 if progress.has_goal else min(progress.rule.max_epochs, self.first_patience)
        work = max(sure, int(progress.epochs.max())) * len(self.objective.x) * self.network.members
        return (
            self.batch == 1 and weights <= _MOST_TAILORED_WEIGHTS and work * (weights + 20) >= TAILORED_WORK
        )

    def _memory(self, mask: np.ndarray, trail: np.ndarray) -> Memory:
        layout = self.layout
        lanes = self.lanes
        rows = min(self.batch, MOST_ROWS)
        sizes = self.network.sizes
        nodes = aligned((3, rows + rows % 2, layout.signal_vectors * lanes.nodes, lanes.members), self.dtype)
        nodes[0, 0, layout.node_slots] = 1
        nodes[0, 0, layout.node_slots[: mask.shape[1]], : len(mask)] = mask.T
        transposed = aligned((layout.transposed_vectors if self.batch > 1 else 0, lanes.length), self.dtype)
        batch = Batch(np.empty((rows, sizes[0]), self.dtype), np.empty(rows, np.int64), transposed)
        return Memory(
            layout.table,
            aligned((5, layout.weight_vectors * lanes.nodes, lanes.members), self.dtype),
            nodes,
            batch if self.batch > 1 else None,
            aligned((SCALARS, lanes.members), self.dtype),
            aligned((2, lanes.length), np.dtype(np.float64)),
            np.arange(len(self.objective.x)),
            trail,
        )

    def _rows(self, folds: tuple[int, ...], numbers: np.ndarray, row_fold: np.ndarray) -> Rows:
        """The rows as a group with these validation folds needs them. The training rows are not copied."""
        objective = self.objective
        x, t, weight = objective.x.numpy(), objective.t.numpy(), objective.weight.numpy()
        length = objective.fold_rows.shape[1] if len(set(folds)) > 2 else 0
        held_x, held_t, held = (
            np.zeros((length, *shape, self.lanes.members), self.dtype)
            for shape in (x.shape[1:], t.shape[1:], ())
        )
        for member, fold in enumerate(folds if length else ()):
            rows = objective.fold_rows[fold].numpy()
            held_x[..., member] = x[rows]
            held_t[..., member] = t[rows]
            held[:, member] = (rows >= 0) * weight[rows]
        return Rows(numbers, x, t, objective.scale.numpy(), row_fold, weight, held_x, held_t, held)
