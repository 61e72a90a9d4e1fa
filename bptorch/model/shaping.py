"""Further features of an input: its logarithm, ramps (tanh basis functions) and a missing-value indicator."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bptorch.model.graph import Steps
from bptorch.model.inputs import Feature, Input, NumberInput, encode, mean_and_std

_SKEWED = 1.0
_CATEGORY_GAIN = 2.0
_TWO_VALUES_GAIN = 0.7
_RAMP_GAIN = 0.5
_FEWEST_GAPS = 3


class Shape(NamedTuple):
    ramps: int = 0  # the most ramps for one input
    width: float = 0.7  # of a ramp, as a multiple of the width of its quantile bin
    log: bool = False  # whether skewed inputs go on a log scale
    powers: bool = False  # whether all positive inputs do, as a power law needs
    reach: float = 0.0  # soft clipping by tanh at so many standard deviations; 0 for none
    margin: float = 0.0  # hard clipping at this multiple of an input's range past its ends; 0 for none


def skewness(values: np.ndarray) -> float:
    centre, std = mean_and_std(values)
    z = values / std - centre / std
    return float(np.square(z) @ z / len(z))


def has_ramps(item: Input, values: np.ndarray) -> bool:
    """Whether the input is a number with more than two distinct values."""
    return (
        isinstance(item, NumberInput)
        and bool(item.features)
        and bool(((values > item.low) & (values < item.high)).any())
    )


def shaped(item: Input, values: np.ndarray, shape: Shape) -> list[tuple[Feature, float]]:
    """An input's features from its ``values`` in the training rows, each with its gain for a network."""
    if not isinstance(item, NumberInput) or not item.features:
        return [(feature, _CATEGORY_GAIN) for feature in item.features]
    known = values[~np.isnan(values)]
    name = item.name
    centre = item.centre
    scale = item.scale
    steps: Steps = [("fill", item.fill)]
    ends = np.array([item.low, item.high])
    varied = has_ramps(item, values)
    if varied and shape.log and (log_steps := _logarithm(known, item.low, shape.powers)):
        steps = [("fill", float(np.median(known))), *log_steps]
        known, ends = (encode([Feature("", log_steps)], array)[:, 0] for array in (known, ends))
        centre, scale = mean_and_std(known)
        name = f"log {name}"
    limits = ((ends - centre) / scale + shape.margin * np.ptp(ends / scale) * np.array([-1, 1])).tolist()
    standardised = [*steps, ("standardise", centre, scale)]
    if shape.margin:
        standardised.append(("clip", *limits))
    if not varied:
        return [(Feature(name, standardised), _TWO_VALUES_GAIN)]
    found = [(Feature(name, standardised), 1.0)]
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
    """The steps to a log scale, if that reduces the skewness. A column with zeros is shifted first."""
    if low < 0:
        return []
    shift = 0.0 if low else float(np.quantile(values[values > 0], 0.25))
    logs = np.log(values + shift)
    before = skewness(values)
    after = abs(skewness(logs))
    if np.ptp(logs) < 0.1 or not (
        max(after, _SKEWED) < before or (powers and low and after < abs(before) + 1)
    ):
        return []
    log_step = ("log", (low + shift) / 10)
    return [log_step] if low else [("rescale", 1.0, shift), log_step]
