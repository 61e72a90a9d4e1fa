"""The scaling between the user's targets and a network's outputs. It is fitted to training rows only."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bptorch.model.graph import Steps
from bptorch.model.inputs import mean_and_std

Task = Literal["regression", "classification"]

_PERCENTAGE = re.compile(r"[%％]|percent|\bpct\b|prozent|百分", re.I)
NO_BOUND = 1e300  # a limit that no value reaches, and that every export can hold
UNBOUNDED = -NO_BOUND, NO_BOUND
# The range of the targets for a bounded output function. It lies inside the limits, which are never reached.
_TARGET_SPAN = {"sigmoid": (0.1, 0.9), "tanh": (-0.8, 0.8)}


def hundred_percent(name: str, unit: str) -> float | None:
    """The value that stands for 100%, if the column is a percentage. 5% in a cell is read as 0.05."""
    return 1.0 if unit == "%" else 100.0 if _PERCENTAGE.search(name) else None


@dataclass(frozen=True)
class Targets:
    """The outputs: ``value = output * scale + centre``. For classes the values are one-hot."""

    names: list[str]
    centre: list[float]
    scale: list[float]
    classes: list[Any] | None = None
    units: list[str] | None = None  # what was typed beside each target's numbers
    measured: list[list[float]] | None = None  # each target's lowest and highest value in the training rows
    joint: dict[str, dict[str, str]] | None = None  # if classes combine targets: their labels in each
    bounds: list[list[float]] | None = None  # each target's lowest and highest possible value
    missing: list[list[float]] | None = None  # each target's codes for no reading, beside the usual ones
    no_skill: list[int] = field(default_factory=list)  # the targets that the run's score found unpredictable

    @classmethod
    def of_numbers(cls, frame: pd.DataFrame, output: str, scale: bool = True) -> Self:
        pairs = []
        for _, column in frame.items():
            values = column.dropna().to_numpy(dtype=float) if column.count() else np.zeros(1)
            centre, factor = mean_and_std(values)
            if output in _TARGET_SPAN and values.min() < values.max():
                low, high = _TARGET_SPAN[output]
                factor = float(values.max() - values.min()) / (high - low)
                centre = float(values.min()) - low * factor
            elif output in _TARGET_SPAN:
                centre -= sum(_TARGET_SPAN[output]) / 2
            pairs.append((centre, factor) if scale else (0.0, 1.0))
        return cls([str(name) for name in frame.columns], [p[0] for p in pairs], [p[1] for p in pairs])

    @classmethod
    def of_classes(cls, column: pd.Series, output: str) -> Self:
        classes = sorted(column.drop_duplicates().tolist())
        centre, scale = (0.5, 0.5) if output == "tanh" else (0.0, 1.0)
        return cls([str(column.name)], [centre] * len(classes), [scale] * len(classes), classes)

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        """The targets in their own units, (rows, outputs)."""
        if self.classes is None:
            return frame.to_numpy(dtype=float)
        codes = pd.Index(self.classes).get_indexer(frame.iloc[:, 0])
        return (codes[:, None] == np.arange(len(self.classes))).astype(float)

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def steps(self) -> list[Steps]:
        """From each output to its value."""
        return [[("rescale", scale, centre)] for scale, centre in zip(self.scale, self.centre, strict=True)]

    @cached_property
    def natural_limits(self) -> list[tuple[int, int, float, str]]:
        """Zero and 100%, where no training row passes them: the target, the side, the limit and a phrase."""
        limits = []
        for target, (low, high) in enumerate(self.measured or []):
            name = self.names[target]
            if low >= 0:
                limits.append((target, -1, 0.0, f"{name} is below zero, and no training row was"))
            elif high <= 0:
                limits.append((target, 1, 0.0, f"{name} is above zero, and no training row was"))
            if (whole := hundred_percent(name, self.units[target] if self.units else "")) and high <= whole:
                limits.append((target, 1, whole, f"{name} is above 100%, and no training row was"))
        return limits

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return values if self.bounds is None else values.clip(*np.transpose(self.bounds))

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (values - np.array(self.centre)) / np.array(self.scale)
