"""Which rows a model has learnt, so that a later run does not score it on them.

Each row's inputs set one of a million bits. That tells a learnt row from most others, and gives none back.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.model.inputs import Input, NumberInput

_BITS = 20
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


class Learnt(NamedTuple):
    bits: np.ndarray  # compressed, as bytes

    @classmethod
    def of(cls, inputs: Sequence[Input], frame: pd.DataFrame, earlier: Self | None = None) -> Self:
        bits = earlier.unpacked() if earlier else np.zeros(2**_BITS, bool)
        bits[_places(inputs, frame)] = True
        return cls(np.frombuffer(zlib.compress(np.packbits(bits).tobytes()), np.uint8))

    def unpacked(self) -> np.ndarray:
        packed = zlib.decompressobj().decompress(self.bits.tobytes(), 2**_BITS // 8)
        return np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(2**_BITS).astype(bool)

    def has(self, inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
        """True for every learnt row, and by chance for as many others in a million as were learnt."""
        return self.unpacked()[_places(inputs, frame)]


@np.errstate(all="ignore")
def _places(inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
    """Numbers count to seven digits, as their last ones may differ between kinds of file."""
    mixed = np.zeros(len(frame), np.uint64)
    for item in inputs:
        values = item.read(frame[item.name])
        if isinstance(item, NumberInput):
            values = (values - item.centre) / item.scale
        words = (np.nan_to_num(values, nan=np.pi).astype(np.float32) + 0).view(np.uint32)
        mixed = ((mixed ^ (mixed >> np.uint64(32))) + words) * _ODD
    return (((mixed ^ (mixed >> np.uint64(32))) * _ODD) >> np.uint64(64 - _BITS)).astype(int)
