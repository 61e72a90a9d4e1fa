"""A network as tiles: each layer's weights and then its biases."""

from typing import TypeAlias

import triton
import triton.language as tl

Tiles: TypeAlias = tl.tuple  # noqa: UP040 (a kernel cannot name the object of a type statement)


@triton.jit
def entries(start: tl.tensor, plan: tl.constexpr, tile: tl.constexpr) -> tl.tensor:
    """Pointers to the entries of a block that has this tile's shape."""
    height: tl.constexpr = plan.shapes[tile][0]
    width: tl.constexpr = plan.shapes[tile][1]
    return start + tl.arange(0, width)[None, :] + tl.arange(0, height)[:, None] * width


@triton.jit
def pointers(slots: tl.tensor, plan: tl.constexpr, tile: tl.constexpr) -> tl.tensor:
    """Pointers to one of a member's tiles."""
    return entries(slots + plan.starts[tile], plan, tile)


@triton.jit
def total(tile: tl.tensor) -> tl.tensor:
    """The sum, an axis at a time: summing both at once would reshape the tile."""
    return tl.sum(tl.sum(tile, 0), 0)
