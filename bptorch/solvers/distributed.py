"""One ensemble over several processes.

Each process holds the whole state between blocks. So pruning, logging and checkpoints work as they do in a
single process.
"""

import copy
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.nn.mlp import joined
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.base import Solver

_shared = False


def share_work(on: bool) -> None:
    """Set whether fits use torch's process group. If not, a group that the caller made is not used."""
    global _shared
    _shared = on


def agreed[Value](value: Value) -> Value:
    """The first process's value, for a decision that depends on a clock."""
    box = [value]
    if _shared:
        dist.broadcast_object_list(box)
    return box[0]


def wait_for_all() -> None:
    if _shared:
        dist.barrier()


def over_processes(solver: Solver) -> Solver:
    if not _shared:
        return solver
    arguments = (
        solver.network,
        solver.objective,
        solver.progress,
        solver.settings,
        solver.seed,
        solver.threads,
    )
    processes = dist.get_world_size()
    if solver.network.members >= processes:
        return SharedMembers(solver, *arguments)
    if isinstance(solver, Backprop) and solver.batch >= processes:
        return DataParallel(*arguments)
    raise InputError(
        "too_few_members",
        "{processes} processes need at least {processes} members to share out, or solver=bp "
        "with solver.batch_size of at least {processes} to share out its rows.",
        processes=processes,
    )


def _part[Module: nn.Module](module: Module, members: slice) -> Module:
    part = copy.deepcopy(module)
    for tensor in (*part.parameters(), *part.buffers()):
        if tensor.ndim:
            tensor.data = tensor.data[members].clone()
    return part


def _tensors(solver: Solver) -> list[Tensor]:
    """The tensors that a block changes, except the clock. Their first dimension is the members."""
    modules = solver.network.state_dict() | solver.progress.state_dict()
    return [tensor for tensor in (*modules.values(), *solver.state().values()) if tensor.ndim]


class SharedMembers(Solver):
    """Each process trains a slice of the members, with the solver that would have trained them all."""

    def __init__(self, whole: Solver, *arguments: Any) -> None:
        self.whole = whole
        super().__init__(*arguments)

    def prepare(self) -> None:
        whole = self.whole
        processes = dist.get_world_size()
        self.label = f"{whole.label}, members shared among {processes} processes"
        self.curves = whole.curves
        self.uses = whole.uses
        self.threads_in_torch = whole.threads_in_torch
        self.optimiser = whole.optimiser
        self.optimiser.backend = self.train
        ends = [rank * self.network.members // processes for rank in range(processes + 1)]
        self.slices = list(map(slice, ends, ends[1:]))
        self.local = local = self.slices[dist.get_rank()]
        network = _part(self.network, local)
        network.members = local.stop - local.start
        objective = self.objective.of_members(local)
        progress = _part(self.progress, local)
        self.part = type(whole)(network, objective, progress, self.settings, self.seed, self.threads)

    def train(self, epochs: int) -> np.ndarray:
        return super().train(agreed(epochs))

    def drop_trail(self) -> None:
        self.part.drop_trail()

    def averages(self, epoch: int) -> Tensor:
        average = self.part.averages(min(epoch, self.ran - 1)) if self.ran else self.part.progress.average
        parts: list[Any] = [None] * len(self.slices)
        dist.all_gather_object(parts, average.cpu())
        return torch.cat(parts)

    def run(self, epochs: int) -> np.ndarray:
        part = self.part
        part.progress.clock.copy_(self.progress.clock)
        for tensor, whole in zip(_tensors(part), _tensors(self.whole), strict=True):
            tensor.copy_(whole[self.local])
        curves = np.empty((0, part.network.members, len(self.curves)))
        while len(curves) < epochs and part.progress.running.any():  # a back end may cut a block short
            curves = np.concatenate([curves, part.run(epochs - len(curves))])
        self.ran = len(curves)

        results: list[Any] = [None] * len(self.slices)
        dist.all_gather_object(results, (curves, [tensor.cpu() for tensor in _tensors(part)]))
        merged = np.full(
            (max(len(part_curves) for part_curves, _ in results), self.network.members, len(self.curves)),
            np.nan,
        )
        for members, (curves, tensors) in zip(self.slices, results, strict=True):
            merged[: len(curves), members] = curves
            for whole, tensor in zip(_tensors(self.whole), tensors, strict=True):
                whole[members] = tensor.to(whole.device)
        self.progress.clock += len(merged)
        return merged

    def epoch(self) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(self.run(1)[0]).unbind(1))

    def state(self) -> dict[str, Tensor]:
        return self.whole.state()

    def restart(self, members: Tensor) -> None:
        self.whole.restart(members)

    def notes(self) -> list[Message]:
        return self.whole.notes()


class DataParallel(Backprop):
    """Each process takes a part of a batch's rows, and their gradients are summed."""

    def prepare(self) -> None:
        super().prepare()
        self.label = f"{Backprop.label}, rows shared among {dist.get_world_size()} processes"

    def train(self, epochs: int) -> np.ndarray:
        return super().train(agreed(epochs))

    def gradients(self, batch: Tensor, counts: Tensor) -> Tensor:
        total = super().gradients(batch[dist.get_rank() :: dist.get_world_size()], counts)
        tensors = self.network.tensors()
        parts = [torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in tensors]
        sums = joined([*parts, total[:, None].to(parts[0])])
        dist.all_reduce(sums)
        for tensor, gradient in zip(tensors, self.network.tensors(sums[:, :-1]), strict=True):
            tensor.grad = gradient.contiguous()
        return sums[:, -1].double()
