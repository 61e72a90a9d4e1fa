"""Features beyond a standardised input: its logarithm, ramps along it, and a mark for its empty cells."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bptorch.model.graph import Steps
from bptorch.model.inputs import Feature, Input, NumberInput, encode, mean_and_spread

_SKEWED = 1.0
_CATEGORY_GAIN, _TWO_VALUES_GAIN, _RAMP_GAIN = 2.0, 0.7, 0.5
_FEWEST_GAPS = 3


class Shape(NamedTuple):
    ramps: int = 0  # the most for one input
    width: float = 0.7  # of a ramp, over that of its share of the rows
    log: bool = False  # whether skewed inputs go on a log scale
    powers: bool = False  # whether all positive ones do, as a power law needs
    reach: float = 0.0  # the standard deviations within which far values are drawn in; 0 leaves them
    margin: float = 0.0  # or the multiple of an input's range, past its ends, at which they are cut off


def skewness(values: np.ndarray) -> float:
    centre, spread = mean_and_spread(values)
    z = values / spread - centre / spread
    return float(np.square(z) @ z / len(z))


def has_ramps(item: Input, values: np.ndarray) -> bool:
    """Whether this is a number with more than two values."""
    return (
        isinstance(item, NumberInput)
        and bool(item.features)
        and bool(((values > item.low) & (values < item.high)).any())
    )


def shaped(item: Input, values: np.ndarray, shape: Shape) -> list[tuple[Feature, float]]:
    """An input's features from its ``values`` in the training rows, each with its gain for a network."""
    if not isinstance(item, NumberInput) or not item.features:
        return [(one, _CATEGORY_GAIN) for one in item.features]
    known, name, centre, scale = values[~np.isnan(values)], item.name, item.centre, item.scale
    steps: Steps = [("fill", item.fill)]
    ends, varied = np.array([item.low, item.high]), has_ramps(item, values)
    if varied and shape.log and (bend := _logarithm(known, item.low, shape.powers)):
        steps = [("fill", float(np.median(known))), *bend]
        known, ends = (encode([Feature("", bend)], one)[:, 0] for one in (known, ends))
        (centre, scale), name = mean_and_spread(known), f"log {name}"
    limits = ((ends - centre) / scale + shape.margin * np.ptp(ends / scale) * np.array([-1, 1])).tolist()
    own = [*steps, ("standardise", centre, scale), *[("clip", *limits)] * bool(shape.margin)]
    if not varied:
        return [(Feature(name, own), _TWO_VALUES_GAIN)]
    found = [(Feature(name, own), 1.0)]
    if shape.reach:
        found = [
            (Feature(name, [*steps, ("standardise", centre, shape.reach * scale), ("tanh",)]), shape.reach)
        ]
    edges = []
    if shape.ramps:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, shape.ramps + 1), method="nearest")).tolist()
    for k, (low, high) in enumerate(pairwise(edges) if len(edges) > 2 else (), start=1):
        ramp = [("standardise", low / 2 + high / 2, shape.width * max(high - low, 1e-6 * scale)), ("tanh",)]
        found.append((Feature(f"{item.name}, ramp {k}", steps + ramp), _RAMP_GAIN))
    if shape.reach and len(values) - len(known) >= _FEWEST_GAPS:
        found.append((Feature(f"{item.name} is empty", [("empty",)]), 1.0))
    return found


def _logarithm(values: np.ndarray, low: float, powers: bool) -> Steps:
    """The steps to a log scale, if that evens the values out. A column with zeros is shifted first."""
    if low < 0:
        return []
    shift = 0.0 if low else float(np.quantile(values[values > 0], 0.25))
    logs = np.log(values + shift)
    before, after = skewness(values), abs(skewness(logs))
    if np.ptp(logs) < 0.1 or not (
        max(after, _SKEWED) < before or (powers and low and after < abs(before) + 1)
    ):
        return []
    return [*[("rescale", 1.0, shift)] * (not low), ("log", (low + shift) / 10)]
