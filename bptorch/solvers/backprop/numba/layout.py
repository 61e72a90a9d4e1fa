"""Where a group of members' weights lie among the kernel's vectors.

The first layer keeps, for each vector of its nodes, one vector per input: the forward pass and the update
then never mix lanes. Later layers keep, for each node, one vector for each vector of their inputs, so that
an output layer of one node still fills every lane. Padding is zero, and stays zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from llvmlite import binding

from bptorch.settings import OUTPUTS

from .vectors import Lanes

HEADER = 4  # the table starts with the number of layers, the two functions and the number of vectors
_LONG_BITS = 1024
_ALIGNMENT = _LONG_BITS // 8
_CACHE_BYTES = 32 * 1024  # the smallest common first-level cache


class Span(NamedTuple):
    """A layer's entry in the table. Positions and widths count vectors."""

    inputs: int
    nodes: int
    input_width: int
    width: int
    weights: int
    biases: int
    signals: int


@cache
def register_bits() -> int:
    """Narrower registers, such as Arm's, take a 256-bit vector in two halves."""
    try:
        return 512 if binding.get_host_cpu_features().get("avx512f") else 256
    except RuntimeError:
        return 256


def aligned(shape: Sequence[int], dtype: np.dtype, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """An array that starts on a vector boundary."""
    raw = make(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _ALIGNMENT)


def _spans(sizes: Sequence[int], nodes_per_vector: int) -> list[Span]:
    spans: list[Span] = []
    weights = signals = 0
    for inputs, nodes in pairwise(sizes):
        input_width, width = -(-inputs // nodes_per_vector), -(-nodes // nodes_per_vector)
        biases = weights + (nodes * input_width if spans else width * inputs)
        spans.append(Span(inputs, nodes, input_width, width, weights, biases, signals))
        weights = biases + width
        signals = signals + width
    return spans


def choose_lanes(sizes: Sequence[int], members: int, bits: int, batched: bool = False) -> Lanes:
    """Put as many members in a vector as still lets their weights and ΔW fit the first-level cache."""
    count = register_bits() // bits

    def fits(count: int, group: int) -> bool:
        last = _spans(sizes, count // group)[-1]
        return 2 * (last.biases + last.width) * count * bits // 8 <= _CACHE_BYTES

    # A tiny network is limited by latency, so vectors of several registers train more members at no cost.
    long = _LONG_BITS // bits
    if members >= 2 * long and fits(4 * long, 4 * long):
        return Lanes(bits, long, long)
    group = min(count, 1 << (members - 1).bit_length())
    while group > 1 and not fits(count, group):
        group = 1 if batched else group // 2  # alone, a member leaves its held-out rows out of a batch
    needed = group << (max(sizes[1:]) - 1).bit_length()  # tiny layers are quicker in shorter vectors
    return Lanes(bits, min(count, max(needed, 128 // bits)), group)


class Layout:
    def __init__(self, sizes: Sequence[int], activation: str, output: str, lanes: Lanes) -> None:
        self.lanes = lanes
        per = lanes.nodes
        spans = _spans(sizes, per)
        self.weight_vectors = spans[-1].biases + spans[-1].width
        self.signal_vectors = spans[-1].signals + spans[-1].width
        self.transposed_vectors = max(span.input_width * per * span.width for span in spans[1:])
        header = [len(spans), OUTPUTS.index(activation), OUTPUTS.index(output), self.weight_vectors]
        self.table = np.array([*header, *(number for span in spans for number in span)], np.int64)

        # A slot is one node's lanes in one vector.
        weight_slots, node_slots = [], []
        for depth, span in enumerate(spans):
            node, source = np.indices((span.nodes, span.inputs))
            if depth == 0:
                slots = (node // per * span.inputs + source) * per + node % per
            else:
                slots = node * span.input_width * per + source
            weight_slots += [span.weights * per + slots.ravel(), span.biases * per + node[:, 0]]
            node_slots.append(span.signals * per + node[:, 0])
        self.weight_slots = np.concatenate(weight_slots).astype(np.uint32)  # in the order of MLP.flatten
        self.node_slots = np.concatenate(node_slots)  # hidden nodes, then outputs
