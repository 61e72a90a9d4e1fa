"""The rows that an ensemble is trained on, and each member's error on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from bptorch.nn.functions import FUNCTIONS, misses
from bptorch.nn.mlp import MLP

NO_FOLD = -1
_CHUNK_VALUES = 2**21  # signals held at once, so that memory does not grow with rows


@dataclass(frozen=True)
class Objective:
    """Members share the rows; each leaves out its own fold and validates on it."""

    x: Tensor  # (rows, features)
    t: Tensor  # (rows, outputs); NaN where a target was not measured
    scale: Tensor  # (outputs,): turns an output's error into the target's units
    row_fold: Tensor  # (rows,)
    member_fold: Tensor  # (members,); all NO_FOLD when nothing is validated
    member_id: (
        Tensor  # (members,): each member's position in the whole ensemble, which seeds its random draws
    )
    ensemble_size: int  # the size of that ensemble
    weight: Tensor  # (rows,): multiplies each row's error

    def of_members(self, members: Tensor | slice) -> Self:
        subset = replace(self, member_fold=self.member_fold[members], member_id=self.member_id[members])
        vars(subset).update(train_counts=self.train_counts[members])  # so that the rows are not counted again
        return subset

    def to(self, device: torch.device) -> Self:
        values: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        values |= {name: value.to(device) for name, value in values.items() if torch.is_tensor(value)}
        return replace(self, **values)

    @cached_property
    def validates(self) -> bool:
        return bool(self.member_fold[0] != NO_FOLD)

    @cached_property
    def held_counts(self) -> Tensor:
        """How many rows each member validates on."""
        if not self.validates:
            return torch.zeros_like(self.member_fold)
        return self.row_fold.bincount()[self.member_fold]

    @cached_property
    def train_counts(self) -> Tensor:
        return len(self.x) - self.held_counts

    @cached_property
    def fold_rows(self) -> Tensor:
        """Each fold's rows, (folds, longest fold), padded with -1."""
        rows = [(self.row_fold == fold).nonzero()[:, 0] for fold in range(int(self.row_fold.max()) + 1)]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)

    def trains_on(self, rows: Tensor | slice) -> Tensor:
        """(members, rows): whether the member trains on the row."""
        return self.row_fold[rows] != self.member_fold[:, None]

    def chunks(self, width: int, rows: int | None = None) -> Iterator[slice]:
        """Slices of the rows, short enough for every member to hold ``width`` values per row."""
        length = max(1, _CHUNK_VALUES // (width * len(self.member_fold)))
        return (
            slice(start, start + length) for start in range(0, len(self.x) if rows is None else rows, length)
        )

    def errors(self, network: MLP, net: Tensor, rows: Tensor | slice) -> Tensor:
        """(members, rows): the weighted error of these rows, from the output layer's net input."""
        return network.error(net, self.t[rows]) * self.weight[rows]

    def train_error(self, network: MLP, flat: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """Each member's mean error over its own training rows."""
        errors = self._train_sum(lambda net, rows: self.errors(network, net, rows), network, flat, mask)
        return errors / self.train_counts

    def train_sse(self, network: MLP, flat: Tensor | None = None) -> Tensor:
        """Each member's Σ(t - O)² over its own training rows, in the target's units."""
        output = FUNCTIONS[network.output]

        def squares(net: Tensor, rows: slice) -> Tensor:
            return (misses(self.t[rows], output(net)) * self.scale).square().sum(-1)

        return self._train_sum(squares, network, flat)

    @torch.no_grad()
    def _train_sum(self, error: Callable[[Tensor, slice], Tensor], network: MLP, *weights: Any) -> Tensor:
        total = torch.zeros_like(self.member_fold, dtype=torch.float64)
        for rows in self.chunks(max(network.sizes)):
            errors = error(network.signals(self.x[rows], *weights)[-1], rows)
            total += errors.where(self.trains_on(rows), 0).sum(1)
        return total

    @torch.no_grad()
    def validation_error(self, network: MLP, flat: Tensor | None = None) -> Tensor:
        """Each member's mean error over its own fold."""
        total = torch.zeros_like(self.member_fold, dtype=torch.float64)
        for part in self.chunks(max(network.sizes), self.fold_rows.shape[1]):
            rows = self.fold_rows[self.member_fold, part]
            errors = self.errors(network, network.signals(self.x[rows], flat)[-1], rows)
            total += errors.where(rows >= 0, 0).sum(1)
        return total / self.held_counts
