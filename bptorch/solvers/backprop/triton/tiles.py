"""A network on chip: a tuple of tiles, each layer's weights and then its biases."""

from typing import TypeAlias

import triton
import triton.language as tl

Tiles: TypeAlias = tl.tuple


@triton.jit
def pointers(start: tl.tensor, plan: tl.constexpr, tile: tl.constexpr) -> tl.tensor:
    """Pointers to each entry of a tile."""
    height: tl.constexpr = plan.shapes[tile][0]
    width: tl.constexpr = plan.shapes[tile][1]
    return start + tl.arange(0, width)[None, :] + tl.arange(0, height)[:, None] * width


@triton.jit
def load(slots: tl.tensor, plan: tl.constexpr) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(2 * plan.layers):
        tiles += (tl.load(pointers(slots + plan.starts[i], plan, i)),)
    return tiles


@triton.jit
def store(slots: tl.tensor, tiles: Tiles, plan: tl.constexpr) -> None:
    for i in tl.static_range(2 * plan.layers):
        tl.store(pointers(slots + plan.starts[i], plan, i), tiles[i])


@triton.jit
def zeros(like: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(like)):
        tiles += (tl.full(like[i].shape, 0, like[i].dtype),)
    return tiles


@triton.jit
def add(left: Tiles, right: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(left)):
        tiles += (left[i] + right[i],)
    return tiles


@triton.jit
def times(factor: tl.tensor, given: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(given)):
        tiles += (factor * given[i],)
    return tiles


@triton.jit
def times_plus(factor: tl.tensor, given: Tiles, offsets: Tiles) -> Tiles:
    tiles: Tiles = ()
    for i in tl.static_range(len(given)):
        tiles += (tl.fma(factor, given[i], offsets[i]),)
    return tiles


@triton.jit
def finite(tiles: Tiles) -> tl.tensor:
    not_finite = tl.full((), 0, tiles[0].dtype)
    for i in tl.static_range(len(tiles)):
        not_finite += total(tiles[i] * 0)
    return not_finite == 0


@triton.jit
def total(tile: tl.tensor) -> tl.tensor:
    """The sum, an axis at a time: summing both at once would reshape the tile."""
    return tl.sum(tl.sum(tile, 0), 0)
