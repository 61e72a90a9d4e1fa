"""Back-propagation through the fused Triton kernel, on the tensors that the torch back end uses."""

import numpy as np
import torch
from torch import Tensor

from bptorch.errors import InputError
from bptorch.fused.epochs import Memory, Rows, train_block
from bptorch.fused.limits import unfit
from bptorch.fused.plan import make_plan, padded, parameter_slots
from bptorch.fused.rules import Ledger, Recipe
from bptorch.solvers.backprop import Backprop
from bptorch.solvers.order import row_order

BLOCK_BYTES = 2**26  # for a block's row orders and curves; a longer block is cut short
_SHARED_FIELDS = Ledger._fields[Ledger._fields.index("stop") :]


class FusedBackprop(Backprop):
    """One launch trains a whole block, and the host waits only for its curves."""

    label = "back-propagation, fused back end"

    def prepare(self) -> None:
        super().prepare()
        network, problem, progress, settings = self.network, self.problem, self.progress, self.settings
        if reason := unfit(network.sizes, self.batch):
            raise InputError(f"The fused back end cannot train this job: {reason}.")
        self.device = problem.x.device
        bits = 8 * problem.x.element_size()
        self.plan = make_plan(
            network.sizes, network.activation, network.output, settings.adapt, self.batch, bits
        )
        slots = parameter_slots(network.sizes, self.plan)
        self.slots = torch.from_numpy(np.concatenate(slots)).to(self.device)
        self.node_slots = torch.from_numpy(np.concatenate(slots[1::2])).to(self.device)
        numbers = (settings.momentum, settings.adapt_step, settings.tolerance, *progress.rule)
        self.recipe = Recipe(*(torch.tensor([n], dtype=torch.float64, device=self.device) for n in numbers))
        self.rows = self._rows()

    @torch.no_grad()
    def run(self, epochs: int) -> np.ndarray:
        network, progress, count = self.network, self.progress, len(self.problem.x)
        shape = (network.members, len(self.curves))
        epoch_bytes = 8 * shape[0] * shape[1] + (4 * count if self.shuffle else 0)
        epochs = min(epochs, max(1, BLOCK_BYTES // epoch_bytes))
        rows = self.rows._replace(orders=self._orders(epochs)) if self.shuffle else self.rows
        curves = torch.full((epochs, *shape), torch.nan, dtype=torch.float64, device=self.device)
        memory, before = self._pack(), progress.epochs.clone()

        with torch.cuda.device_of(curves):  # Triton launches on the current GPU
            train_block[(network.members,)](
                memory,
                rows,
                self._ledger(),
                self.recipe,
                curves,
                epochs,
                count,
                self.batch,
                count if self.shuffle else 0,
                rows.by_fold.shape[1],
                self.plan,
                num_warps=self.plan.warps,
                maxnreg=self.plan.registers,
                # Fusing a product into a sum across lanes would round differently in each lane, and the
                # lanes could then disagree about an undo or a stop.
                enable_fp_fusion=False,
            )

        self._unpack(memory)
        done = (progress.epochs - before).max()
        progress.clock += done
        return curves[: int(done)].cpu().numpy()

    def _rows(self) -> Rows:
        problem, plan = self.problem, self.plan
        inputs, outputs = self.network.sizes[0], self.network.sizes[-1]
        table = problem.x.new_zeros(len(problem.x), plan.columns)
        table[:, :inputs] = problem.x
        table[:, plan.features : plan.features + outputs] = problem.t
        table[:, plan.fold_column] = problem.row_fold
        scale = problem.x.new_zeros(padded(outputs))
        scale[:outputs] = problem.scale
        plain = torch.arange(len(table), dtype=torch.int32, device=self.device)
        by_fold = problem.fold_rows.int().contiguous() if problem.validates else plain[None]
        return Rows(table, scale, plain[None], plain, by_fold)

    def _orders(self, epochs: int) -> Tensor:
        clock, count = int(self.progress.clock), len(self.problem.x)
        orders = np.empty((epochs, count), np.int32)
        for epoch in range(epochs):
            orders[epoch] = row_order(self.seed, clock + epoch, count)
        return torch.from_numpy(orders).to(self.device)

    def _ledger(self) -> Ledger:
        hidden, output = self.optimiser.param_groups
        own = (self.problem.member_fold, self.problem.held_counts)
        entries = (*own, hidden["lr"], output["lr"], hidden["error"])
        # Only entries that are never written, such as one goal for all, can be views that need copying.
        return Ledger(
            *(one.contiguous() for one in (*entries, *map(self.progress.get_buffer, _SHARED_FIELDS)))
        )

    def _steps(self) -> list[Tensor]:
        return [self.optimiser.last_step(tensor) for tensor in self.network.tensors()]

    def _pack(self) -> Memory:
        network, progress = self.network, self.progress
        memory = Memory(*(network.mask.new_zeros(network.members, self.plan.slots) for _ in Memory._fields))
        steps = torch.cat([step.flatten(1) for step in self._steps()], dim=1)
        for packed, flat in zip(
            memory, (network.flatten(), steps, progress.average, progress.kept), strict=False
        ):
            packed.index_copy_(1, self.slots, flat)
        nodes = torch.nn.functional.pad(network.mask, (0, network.sizes[-1]), value=1)
        memory.masks.index_copy_(1, self.node_slots, nodes)
        return memory

    def _unpack(self, memory: Memory) -> None:
        weights, steps, average, kept = (packed.index_select(1, self.slots) for packed in memory[:4])
        self.network.assign(weights)
        for step, new in zip(self._steps(), self.network.tensors(steps), strict=True):
            step.copy_(new)
        self.progress.average.copy_(average)
        self.progress.kept.copy_(kept)
