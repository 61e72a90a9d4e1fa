"""Back-propagation through the compiled kernel, on the tensors that the torch back end uses."""

from functools import cache
from typing import Any

import numpy as np
import torch

from bptorch.compiling import compiled
from bptorch.kernels.epochs import Ledger, Memory, Recipe, train_block
from bptorch.kernels.layout import Layout, aligned, choose_lanes
from bptorch.kernels.sweeps import Rows
from bptorch.kernels.vectors import Lanes
from bptorch.settings import RATE_RULES
from bptorch.solvers.backprop import Backprop

TAILORED_WORK = 1e11  # weight updates: about half a minute
_MOST_TAILORED_WEIGHTS = 500
_SHARED_FIELDS = Ledger._fields[Ledger._fields.index("stop") :]


@cache
def _kernel(lanes: Lanes) -> Any:
    return compiled(train_block, repr(lanes))


class CompiledBackprop(Backprop):
    """Members train in groups that fill a vector's lanes. Threads share out the groups."""

    label = "back-propagation, compiled back end"
    threads_in_torch = False

    def prepare(self) -> None:
        super().prepare()
        network, problem, progress, settings = self.network, self.problem, self.progress, self.settings
        self.dtype = problem.x.numpy().dtype
        self.lanes = lanes = choose_lanes(network.sizes, problem.whole_stack, 8 * self.dtype.itemsize)
        self.layout = Layout(network.sizes, network.activation, network.output, lanes)
        # A group whose members all hold out one fold skips its rows, instead of passing over them idly.
        member_fold = problem.member_fold.numpy()
        alike = network.members >= len(set(member_fold)) * lanes.members
        order = member_fold.argsort(kind="stable") if alike else np.arange(network.members)
        self.groups = np.split(order, range(lanes.members, network.members, lanes.members))
        self.recipe = Recipe(
            self.batch,
            bool(self.shuffle),
            int(self.seed),
            float(settings.momentum),
            RATE_RULES.index(settings.adapt),
            float(settings.adapt_step),
            float(settings.tolerance),
            progress.has_goal,
            progress.rule,
        )
        folds = [tuple(member_fold[group].tolist()) for group in self.groups]
        row_fold = problem.row_fold.numpy().astype(self.dtype)
        shared = {pattern: self._rows(pattern, row_fold) for pattern in set(folds)}
        self.rows = [shared[pattern] for pattern in folds]

    def run(self, epochs: int) -> np.ndarray:
        network, progress, problem = self.network, self.progress, self.problem
        hidden, output = self.optimiser.param_groups
        steps = [self.optimiser.last_step(tensor) for tensor in network.tensors()]
        flat_steps = torch.cat([step.flatten(1) for step in steps], dim=1)
        flats = (network.flatten(), flat_steps, progress.average, progress.kept)
        own = (problem.member_fold, problem.train_counts, problem.held_counts)
        tensors = (
            *own,
            hidden["lr"],
            output["lr"],
            hidden["error"],
            *map(progress.get_buffer, _SHARED_FIELDS),
        )
        ledger, arrays = ([tensor.numpy().copy() for tensor in group] for group in (tensors, flats))
        curves = np.full((epochs, network.members, len(self.curves)), np.nan)
        lanes = (
            self.lanes._replace(table=tuple(self.layout.table.tolist())) if self._is_long() else self.lanes
        )
        clock, kernel = int(progress.clock), _kernel(lanes)

        def train(index: int) -> int:
            group, slots = self.groups[index], self.layout.weight_slots
            memory, entries = self._memory(group), Ledger(*(column[group] for column in ledger))
            for packed, flat in zip(memory.weights, arrays, strict=False):
                packed[slots, : len(group)] = flat[group].T
            own_curves = np.full((epochs, len(group), len(self.curves)), np.nan)
            done = kernel(lanes, memory, self.rows[index], entries, self.recipe, clock, own_curves)
            curves[:done, group] = own_curves[:done]
            for packed, flat in zip(memory.weights, arrays, strict=False):
                flat[group] = packed[slots, : len(group)].T
            for column, entry in zip(ledger, entries, strict=True):
                column[group] = entry
            return done

        running = progress.running.numpy()
        done = max(self.share_out(train, [i for i, group in enumerate(self.groups) if running[group].any()]))
        for tensor, array in zip((*tensors, *flats), (*ledger, *arrays), strict=True):
            tensor.copy_(torch.from_numpy(array))
        network.assign(flats[0])
        for step, new in zip(steps, network.tensors(flat_steps), strict=True):
            step.copy_(new)
        progress.clock += done
        return curves[:done]

    def _is_long(self) -> bool:
        """Whether the epochs that are done, or sure to come, repay compiling a kernel for this very shape.

        Its results are the same bit for bit. Only small networks gain, as loop overhead matters to them.
        """
        progress, weights = self.progress, self.progress.kept.shape[1]
        sure = 0 if progress.has_goal else min(progress.rule.max_epochs, int(progress.patience.min()))
        work = max(sure, int(progress.epochs.max())) * len(self.problem.x) * self.network.members
        return weights <= _MOST_TAILORED_WEIGHTS and work * (weights + 20) >= TAILORED_WORK

    def _memory(self, group: np.ndarray) -> Memory:
        layout, lanes = self.layout, self.lanes
        nodes = aligned((3, layout.signal_vectors * lanes.nodes, lanes.members), self.dtype)
        mask = self.network.mask.numpy()[group]
        nodes[0, layout.node_slots] = 1
        nodes[0, layout.node_slots[: mask.shape[1]], : len(mask)] = mask.T
        return Memory(
            layout.table,
            aligned((5, layout.weight_vectors * lanes.nodes, lanes.members), self.dtype),
            nodes,
            aligned((4, lanes.members), self.dtype),
            aligned((2, lanes.length), np.dtype(np.float64)),
            np.arange(len(self.problem.x)),
        )

    def _rows(self, folds: tuple[int, ...], row_fold: np.ndarray) -> Rows:
        """The rows as a group with these validation folds needs them. The training rows are not copied."""
        problem = self.problem
        x, t = problem.x.numpy(), problem.t.numpy()
        length = problem.fold_rows.shape[1] if len(set(folds)) > 2 else 0
        held_x, held_t, held = (
            np.zeros((length, *shape, self.lanes.members), self.dtype)
            for shape in (x.shape[1:], t.shape[1:], ())
        )
        for member, fold in enumerate(folds if length else ()):
            rows = problem.fold_rows[fold].numpy()
            held_x[..., member], held_t[..., member], held[:, member] = x[rows], t[rows], rows >= 0
        return Rows(x, t, problem.scale.numpy(), row_fold, held_x, held_t, held)
