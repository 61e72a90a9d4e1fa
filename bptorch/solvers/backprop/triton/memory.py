"""Work on a member's weights in global memory.

One thread writes what others read, so each function that writes ends with a barrier.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .plan import LANES
from .tiles import pointers

_LANES = tl.constexpr(LANES)


class Network(NamedTuple):
    """Pointers to one member's slots."""

    weights: tl.tensor
    steps: tl.tensor
    masks: tl.tensor  # in place of each bias, 1 for a node and 0 for padding or a pruned node
    chunks: tl.tensor  # the number of chunks of inputs


class Table(NamedTuple):
    cells: tl.tensor  # (rows, columns)
    columns: tl.tensor
    scale: tl.tensor  # (padded outputs,): turns an output's error into the target's units


@triton.jit
def _places(start: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    return start + tl.arange(0, plan.warps * _LANES)


@triton.jit
def copy(source: tl.tensor, target: tl.tensor, slots: tl.tensor, plan: tl.constexpr) -> None:
    for start in range(0, slots, plan.warps * _LANES):
        places = _places(start, plan)
        tl.store(target + places, tl.load(source + places, places < slots), places < slots)
    tl.debug_barrier()


@triton.jit
def clear(target: tl.tensor, slots: tl.tensor, plan: tl.constexpr) -> None:
    for start in range(0, slots, plan.warps * _LANES):
        places = _places(start, plan)
        tl.store(target + places, 0, places < slots)
    tl.debug_barrier()


@triton.jit
def mix(
    source: tl.tensor, target: tl.tensor, fraction: tl.tensor, slots: tl.tensor, plan: tl.constexpr
) -> None:
    """Move the target this fraction of the way to the source."""
    for start in range(0, slots, plan.warps * _LANES):
        places = _places(start, plan)
        old = (1 - fraction) * tl.load(target + places, places < slots, 0)
        tl.store(
            target + places,
            tl.fma(fraction, tl.load(source + places, places < slots, 0), old),
            places < slots,
        )
    tl.debug_barrier()


@triton.jit
def finite(source: tl.tensor, slots: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    zeros = tl.full((plan.warps * _LANES,), 0, source.dtype.element_ty)
    for start in range(0, slots, plan.warps * _LANES):
        places = _places(start, plan)
        zeros += 0 * tl.load(source + places, places < slots, 0)
    return tl.sum(zeros, 0) == 0


@triton.jit
def shrink(network: Network, lasso: tl.tensor, decay: tl.tensor, plan: tl.constexpr) -> None:
    """As ``bptorch.nn.shrinkage.shrink``."""
    for chunk in range(network.chunks):
        first = pointers(network.weights + chunk * plan.chunk_slots, plan, 0)
        weights = tl.load(first)
        lengths = tl.sqrt(tl.sum(weights * weights, 1, keep_dims=True))
        factors = tl.where(lengths > lasso, 1 - lasso / tl.where(lengths > 0, lengths, 1), 0)
        tl.store(first, weights * tl.where(lasso > 0, factors, 1) / (1 + decay))
    layers: tl.constexpr = plan.layers
    for layer in tl.static_range(1, layers):
        later = pointers(network.weights, plan, 2 * layer)
        tl.store(later, tl.load(later) / (1 + decay))
    tl.debug_barrier()
