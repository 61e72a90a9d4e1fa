"""The limits that a target cannot pass, such as zero for a count and 100 for a percentage."""

import re
from itertools import repeat

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.messages import Message
from bptorch.model.targets import NO_BOUND, UNBOUNDED, Targets, hundred_percent
from bptorch.names import UNIT_IN_NAME

_NEAR = 0.1  # of the distance from a limit to the farthest value; so evenly spread rows have this share there
_FEWEST_NEAR = 3
_PILE = 0.05
_CROWD = 0.15
_CROWD_IF_NAMED = 0.05  # at the 100 of a column that is named as a percentage
_CROWD_IF_UNNAMED = 0.25  # at the 100, or the 1, of a column with no unit


def target_bounds(dataset: Dataset, targets: pd.DataFrame) -> list[list[float]] | None:
    """Each target's lowest and highest possible value, from these training rows. None if none has any."""
    bounds = [
        list(dataset.bounds.get(str(name)) or _found(column.dropna().to_numpy(float), str(name), dataset))
        for name, column in targets.items()
    ]
    return _if_any(bounds)


def kept_bounds(
    dataset: Dataset, targets: pd.DataFrame, earlier: list[list[float]] | None
) -> list[list[float]] | None:
    """A saved model's bounds, without those that these rows break."""
    bounds = []
    for (name, column), (low, high) in zip(targets.items(), earlier or repeat(UNBOUNDED), strict=False):
        kept = -NO_BOUND if column.min() < low else low, NO_BOUND if column.max() > high else high
        bounds.append(list(dataset.bounds.get(str(name), kept)))
    return _if_any(bounds)


def _if_any(bounds: list[list[float]]) -> list[list[float]] | None:
    return bounds if (np.abs(bounds) < NO_BOUND).any() else None


def _found(values: np.ndarray, name: str, dataset: Dataset) -> tuple[float, float]:
    if dataset.residual or not len(values) or values.min() == values.max():
        return UNBOUNDED
    if values.max() <= 0:
        return -NO_BOUND, 0.0 if _crowd(-values, _CROWD) else NO_BOUND
    unit = dataset.units.get(name, "")
    if whole := hundred_percent(name, unit):
        capped = _crowd(whole - values, _CROWD_IF_NAMED)
    else:
        whole = 1.0 if values.max() <= 1 else 100.0
        may_be_share = values.min() >= 0 and not (unit or re.search(UNIT_IN_NAME, name))
        capped = may_be_share and _crowd(whole - values, _CROWD_IF_UNNAMED)
    return 0.0 if _crowd(values, _CROWD) else -NO_BOUND, whole if capped else NO_BOUND


def bound_notes(targets: Targets) -> list[Message]:
    conditions = [
        (f"{low:g} <= " if low > -NO_BOUND else "") + name + (f" <= {high:g}" if high < NO_BOUND else "")
        for name, (low, high) in zip(targets.names, targets.bounds or [], strict=False)
        if (low, high) != UNBOUNDED
    ]
    note = Message(
        "bounds",
        "Predictions and intervals keep to these bounds: {conditions}. data.bounds changes them.",
        conditions=conditions,
        overrides=[{"data.bounds": "none"}],
    )
    return [note] if conditions else []


def _crowd(distances: np.ndarray, share: float) -> bool:
    """Whether no row passes a limit, and this share of them lie near it or a pile of them on it."""
    near = (distances <= _NEAR * distances.max()).sum() >= max(_FEWEST_NEAR, share * len(distances))
    piled = (distances == 0).sum() >= max(_FEWEST_NEAR, _PILE * len(distances))
    return bool(distances.min() >= 0 and (near or piled))
