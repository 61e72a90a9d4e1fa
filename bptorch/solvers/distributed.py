"""One ensemble over several processes.

Each holds the whole state between blocks, so pruning, logging and checkpoints work as they do in one.
"""

import copy
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.nn.mlp import joined
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.base import Solver

Module = TypeVar("Module", bound=nn.Module)
Value = TypeVar("Value")
_shared = False


def share_work(on: bool) -> None:
    """Whether fits use torch's process group. A caller's own group is otherwise left alone."""
    global _shared
    _shared = on


def agreed(value: Value) -> Value:
    """The first process's value, for a decision that depends on a clock."""
    box = [value]
    if _shared:
        dist.broadcast_object_list(box)
    return box[0]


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


def _part(module: Module, members: slice) -> Module:
    part = copy.deepcopy(module)
    for tensor in (*part.parameters(), *part.buffers()):
        if tensor.ndim:
            tensor.data = tensor.data[members].clone()
    return part


def _tensors(solver: Solver) -> list[Tensor]:
    """All that a block changes. Apart from the clock, members come first in each."""
    modules = solver.network.state_dict() | solver.progress.state_dict()
    return [tensor for tensor in (*modules.values(), *solver.state().values()) if tensor.ndim]


class SharedMembers(Solver):
    """Each process trains its share of the members, with the solver that would have trained them all."""

    def __init__(self, whole: Solver, *arguments: Any) -> None:
        self.whole = whole
        super().__init__(*arguments)

    def prepare(self) -> None:
        whole, processes = self.whole, dist.get_world_size()
        self.label = f"{whole.label}, members shared among {processes} processes"
        self.curves, self.uses, self.threads_in_torch = whole.curves, whole.uses, whole.threads_in_torch
        self.optimiser = whole.optimiser
        self.optimiser.backend = self.train
        ends = [rank * self.network.members // processes for rank in range(processes + 1)]
        self.shares = list(map(slice, ends, ends[1:]))
        self.own = own = self.shares[dist.get_rank()]
        network = _part(self.network, own)
        network.members = own.stop - own.start
        objective, progress = self.objective.of_members(own), _part(self.progress, own)
        self.part = type(whole)(network, objective, progress, self.settings, self.seed, self.threads)

    def train(self, epochs: int) -> np.ndarray:
        return super().train(agreed(epochs))

    def drop_trail(self) -> None:
        self.part.drop_trail()

    def averages(self, epoch: int) -> Tensor:
        own = self.part.averages(min(epoch, self.ran - 1)) if self.ran else self.part.progress.average
        parts: list[Any] = [None] * len(self.shares)
        dist.all_gather_object(parts, own.cpu())
        return torch.cat(parts)

    def run(self, epochs: int) -> np.ndarray:
        part = self.part
        part.progress.clock.copy_(self.progress.clock)
        for own, whole in zip(_tensors(part), _tensors(self.whole), strict=True):
            own.copy_(whole[self.own])
        curves = np.empty((0, part.network.members, len(self.curves)))
        while len(curves) < epochs and part.progress.running.any():  # a back end may cut a block short
            curves = np.concatenate([curves, part.run(epochs - len(curves))])
        self.ran = len(curves)

        results: list[Any] = [None] * len(self.shares)
        dist.all_gather_object(results, (curves, [tensor.cpu() for tensor in _tensors(part)]))
        merged = np.full(
            (max(len(one) for one, _ in results), self.network.members, len(self.curves)), np.nan
        )
        for share, (curves, tensors) in zip(self.shares, results, strict=True):
            merged[: len(curves), share] = curves
            for whole, own in zip(_tensors(self.whole), tensors, strict=True):
                whole[share] = own.to(whole.device)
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
    """Each process takes its share of a batch's rows, and their gradients are summed."""

    def prepare(self) -> None:
        super().prepare()
        self.label = f"{Backprop.label}, rows shared among {dist.get_world_size()} processes"

    def train(self, epochs: int) -> np.ndarray:
        return super().train(agreed(epochs))

    def gradients(self, batch: Tensor, counts: Tensor) -> Tensor:
        total = super().gradients(batch[dist.get_rank() :: dist.get_world_size()], counts)
        tensors = self.network.tensors()
        parts = [torch.zeros_like(one) if one.grad is None else one.grad for one in tensors]
        sums = joined([*parts, total[:, None].to(parts[0])])
        dist.all_reduce(sums)
        for tensor, gradient in zip(tensors, self.network.tensors(sums[:, :-1]), strict=True):
            tensor.grad = gradient.contiguous()
        return sums[:, -1].double()
