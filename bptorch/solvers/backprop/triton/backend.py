"""Back-propagation through the fused Triton kernel, on the tensors of ``ManualSGD``."""

import math

import numpy as np
import torch
from torch import Tensor
from triton.runtime.errors import OutOfResources

from bptorch.errors import TooLargeError
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.backprop.order import row_order
from bptorch.solvers.hyperparameters import Hyperparameters

from .epochs import Memory, Rows, train_block
from .limits import unfit
from .plan import make_plan, parameter_slots
from .rules import MemberState, Settings

BLOCK_BYTES = 2**26  # for a block's row orders, curves and averaged weights; a longer block is cut short


class FusedBackprop(Backprop):
    """One launch trains a whole block, and the host waits only for its curves."""

    label = "back-propagation, fused back end"
    devices = ("gpu",)
    fused = True

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        super().check_size(settings, members, sizes, rows)
        if reason := unfit(sizes, settings.batch_rows(rows)):
            raise TooLargeError(reason)

    def prepare(self) -> None:
        super().prepare()
        network = self.network
        objective = self.objective
        settings = self.settings
        self.device = objective.x.device
        bits = 8 * objective.x.element_size()
        self.plan = plan = make_plan(
            network.sizes, network.activation, network.output, settings.adapt, self.batch, bits
        )
        self.chunks = math.ceil(network.sizes[0] / plan.features)
        self.slot_count = plan.starts[0] + self.chunks * plan.chunk_slots
        slots = parameter_slots(network.sizes, plan, self.chunks)
        self.slots = torch.from_numpy(np.concatenate(slots)).to(self.device)
        self.node_slots = torch.from_numpy(np.concatenate(slots[1::2])).to(self.device)
        self.rows = self._rows()

    @torch.no_grad()
    def run(self, epochs: int) -> np.ndarray:
        network = self.network
        progress = self.progress
        count = len(self.objective.x)
        shape = (network.members, len(self.curves))
        memory = self.pack()
        epoch_bytes = 8 * shape[0] * shape[1] + 4 * count * self.shuffle
        epoch_bytes += memory.average.nbytes * progress.pooled
        epochs = min(epochs, max(1, BLOCK_BYTES // epoch_bytes))
        rows = self.rows._replace(orders=self._orders(epochs)) if self.shuffle else self.rows
        curves = torch.full((epochs, *shape), torch.nan, dtype=torch.float64, device=self.device)
        before = progress.epochs.clone()
        lead = self.optimiser.param_groups[0]
        numbers = (
            lead["momentum"],
            lead["adapt_step"],
            lead["tolerance"],
            *self.penalties(),
            progress.pooled,
            *progress.rule,
        )
        options = Settings(*(curves.new_tensor([number]) for number in numbers))
        # Only entries that are never written, such as one goal for all, can be views that need copying.
        state = MemberState(*(tensor.contiguous() for tensor in self.kernel_state(MemberState._fields)))
        trail = memory.average.repeat(epochs if progress.pooled else 1, 1, 1)
        try:
            self.launch(memory, rows, state, options, curves, trail)
        except OutOfResources as error:
            raise TooLargeError(
                "unfit_for_fused",
                "solver.backend=fused cannot train this: it does not fit in this GPU's shared memory.",
                overrides=[{"solver.backend": "auto"}],
            ) from error
        self.take_kernel_weights(*(packed.index_select(1, self.slots) for packed in memory[:4]))
        self.trail = [trail, progress.epochs - before]
        done = self.trail[1].max()
        progress.clock += done
        return curves[: int(done)].cpu().numpy()

    def launch(
        self, memory: Memory, rows: Rows, state: MemberState, options: Settings, curves: Tensor, trail: Tensor
    ) -> None:
        count = len(self.objective.x)
        with torch.cuda.device_of(curves):  # Triton launches on the current GPU
            train_block[(self.network.members,)](
                memory,
                rows,
                state,
                options,
                curves,
                trail,
                trail.stride(0) if self.progress.pooled else 0,
                len(curves),
                count,
                self.chunks,
                self.batch,
                self.stretch,
                count if self.shuffle else 0,
                rows.by_fold.shape[1],
                self.plan,
                num_warps=self.plan.warps,
                maxnreg=self.plan.registers,
                num_stages=1,  # a load that is issued early could miss the previous batch's update
                # Fusing a product into a sum across lanes would round differently in each lane, and the
                # lanes could then disagree about an undo or a stop.
                enable_fp_fusion=False,
            )

    def averages(self, epoch: int) -> Tensor:
        trail, ran = self.trail
        members = torch.arange(len(ran), device=self.device)
        return trail[(ran - 1).clamp(0, epoch), members].index_select(1, self.slots)

    def _rows(self) -> Rows:
        objective = self.objective
        plan = self.plan
        inputs, outputs = self.network.sizes[0], self.network.sizes[-1]
        table = objective.x.new_zeros(len(objective.x), plan.input_column + self.chunks * plan.features)
        table[:, plan.input_column : plan.input_column + inputs] = objective.x
        table[:, :outputs] = objective.t
        table[:, plan.fold_column] = objective.row_fold
        table[:, plan.fold_column + 1] = objective.weight
        scale = objective.x.new_zeros(plan.fold_column)
        scale[:outputs] = objective.scale
        plain = torch.arange(len(table), dtype=torch.int32, device=self.device)
        by_fold = objective.fold_rows.int().contiguous() if objective.validates else plain[None]
        return Rows(table, scale, plain[None], plain, by_fold)

    def _orders(self, epochs: int) -> Tensor:
        clock = int(self.progress.clock)
        count = len(self.objective.x)
        orders = np.empty((epochs, count), np.int32)
        for epoch in range(epochs):
            orders[epoch] = row_order(self.seed, clock + epoch, count)
        return torch.from_numpy(orders).to(self.device)

    def pack(self) -> Memory:
        network = self.network
        memory = Memory(*(network.mask.new_zeros(network.members, self.slot_count) for _ in Memory._fields))
        for packed, flat in zip(memory, self.kernel_weights(), strict=False):
            packed.index_copy_(1, self.slots, flat)
        nodes = torch.nn.functional.pad(network.mask, (0, network.sizes[-1]), value=1)
        memory.masks.index_copy_(1, self.node_slots, nodes)
        return memory
