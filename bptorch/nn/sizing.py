"""How many hidden nodes a network gets."""

import math
from collections.abc import Sequence
from itertools import pairwise

from bptorch.settings import ModelSettings, or_plain

FEWEST_AUTO, MOST_AUTO = 8, 64
SIZE_TIE = 0.01  # validation errors this close count as a tie, which the smaller network wins


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * nodes for inputs, nodes in pairwise(sizes))


def square_root_rule(inputs: int, outputs: int, constant: int) -> int:
    """Eq. 7."""
    return round(math.sqrt(inputs + outputs)) + constant


def kolmogorov_rule(inputs: int) -> int:
    return 2 * inputs + 1


def search_sizes(inputs: int, outputs: int) -> list[int]:
    return sorted({kolmogorov_rule(inputs), *(square_root_rule(inputs, outputs, c) for c in range(1, 11))})


def hidden_sizes(settings: ModelSettings, inputs: int, outputs: int) -> list[int]:
    """The hidden layers' sizes, from a rule or a list. Until it has run, ``search`` counts as ``auto``."""
    if not isinstance(settings.hidden, str):
        return list(settings.hidden)
    if settings.hidden == "sqrt":
        return [square_root_rule(inputs, outputs, settings.sqrt_constant)]
    if settings.hidden == "kolmogorov":
        return [kolmogorov_rule(inputs)]
    width = min(max(kolmogorov_rule(inputs), 2 * outputs, FEWEST_AUTO), MOST_AUTO)
    return [width] * or_plain(settings.depth, "depth")
