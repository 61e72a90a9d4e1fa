"""Between the user's columns and the numbers a network sees. Every figure comes from training rows."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.names import fold

Task = Literal["regression", "classification"]

# Where a bounded output function's targets are put: short of its limits, which it never reaches.
_TARGET_SPAN = {"sigmoid": (0.1, 0.9), "tanh": (-0.8, 0.8)}


def _mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, with no overflow near the ends of the float range."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    size = np.abs(values).max()
    return float((values / size).mean() * size), float((values / size).std() * size)


def _numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN for its empty cells."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    bad = np.flatnonzero(~np.isfinite(values) & column.notna().to_numpy())
    if len(bad):
        row, cell = column.index[bad[0]], column.iloc[bad[0]]
        raise InputError(f"Row {row}, column '{column.name}': '{cell}' is not a finite number.")
    return values


@dataclass(frozen=True)
class NumberInput:
    """One feature, ``(value - centre) / scale``. An empty cell counts as ``fill``."""

    name: str
    centre: float
    scale: float
    fill: float
    low: float
    high: float

    @property
    def width(self) -> int:
        return 1

    @classmethod
    def fit(cls, column: pd.Series, scale: bool) -> Self:
        values = _numbers(column.dropna())
        mean, spread = _mean_and_spread(values)
        centre, spread = (mean, spread) if scale else (0.0, 1.0)
        return cls(str(column.name), centre, spread, mean, float(values.min()), float(values.max()))

    def encode(self, column: pd.Series) -> np.ndarray:
        return ((np.nan_to_num(_numbers(column), nan=self.fill) - self.centre) / self.scale)[:, None]

    def unfamiliar(self, column: pd.Series) -> np.ndarray:
        """Which rows lie outside the training range."""
        values = _numbers(column)
        return (values < self.low) | (values > self.high)


@dataclass(frozen=True)
class CategoryInput:
    """A feature for each category: 1 or 0, less the category's share of the training rows.

    An empty cell or an unseen category gives zeros, which stand for the average row.
    """

    name: str
    categories: list[str]
    shares: list[float]

    @property
    def width(self) -> int:
        return len(self.categories)

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        cells = column.dropna().astype(str)
        groups = cells.groupby(cells.map(fold).to_numpy())
        return cls(str(column.name), groups.first().tolist(), (groups.size() / len(cells)).tolist())

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's position among the categories, or -1."""
        positions = {fold(category): i for i, category in enumerate(self.categories)}
        codes, spellings = pd.factorize(column)
        return np.array([*(positions.get(fold(spelling), -1) for spelling in spellings), -1])[codes]

    def encode(self, column: pd.Series) -> np.ndarray:
        codes = self.codes(column)[:, None]
        return np.where(codes < 0, 0.0, (codes == np.arange(self.width)) - np.array(self.shares))

    def unfamiliar(self, column: pd.Series) -> np.ndarray:
        """Which rows hold a category that no training row had."""
        return (self.codes(column) < 0) & column.notna().to_numpy()


Input = NumberInput | CategoryInput


def fit_inputs(frame: pd.DataFrame, scale: bool = True) -> list[Input]:
    inputs: list[Input] = []
    for name, column in frame.items():
        if column.isna().all():
            raise InputError(f"Column '{name}' has no values in the training rows.")
        numeric = pd.api.types.is_numeric_dtype(column)
        inputs.append(NumberInput.fit(column, scale) if numeric else CategoryInput.fit(column))
    return inputs


def encode_inputs(inputs: list[Input], frame: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
    """The features, (rows, total width), of a frame that has the inputs' exact names."""
    features: np.ndarray = np.empty((len(frame), sum(item.width for item in inputs)), dtype)
    start = 0
    for item in inputs:
        features[:, start : start + item.width] = item.encode(frame[item.name])
        start += item.width
    return features


@dataclass(frozen=True)
class Targets:
    """The outputs: ``value = output * scale + centre``. For classes the values are one-hot."""

    names: list[str]
    centre: list[float]
    scale: list[float]
    classes: list[Any] | None = None

    @classmethod
    def of_numbers(cls, frame: pd.DataFrame, output: str, scale: bool = True) -> Self:
        pairs = []
        for _, column in frame.items():
            values = _numbers(column)
            centre, spread = _mean_and_spread(values)
            if output in _TARGET_SPAN and values.min() < values.max():
                low, high = _TARGET_SPAN[output]
                spread = float(values.max() - values.min()) / (high - low)
                centre = float(values.min()) - low * spread
            elif output in _TARGET_SPAN:
                centre -= sum(_TARGET_SPAN[output]) / 2
            pairs.append((centre, spread) if scale else (0.0, 1.0))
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

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (values - np.array(self.centre)) / np.array(self.scale)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * np.array(self.scale) + np.array(self.centre)
