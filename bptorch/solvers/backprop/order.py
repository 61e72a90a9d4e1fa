"""The order of the rows in an epoch, which depends on the seed and the epoch alone."""

from functools import cache
from typing import Any

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from bptorch.solvers.backprop.compiling import compiled


@register_jitable(_nrt=False)
def shuffle(order: np.ndarray, seed: int, epoch: int) -> None:
    """Fill ``order`` with a permutation: Fisher-Yates on a congruential stream, seeded by SplitMix64."""
    state = uint64(seed) * uint64(0xD1342543DE82EF95) + uint64(epoch + 1) * uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    state ^= state >> uint64(31)
    for row in range(len(order)):
        state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
        place = ((state >> uint64(32)) * uint64(row + 1)) >> uint64(32)
        order[row] = order[place]
        order[place] = row


@cache
def _shuffle() -> Any:
    return compiled(shuffle, "")


def row_order(seed: int, epoch: int, rows: int) -> np.ndarray:
    order = np.empty(rows, np.int64)
    _shuffle()(order, seed, epoch)
    return order
