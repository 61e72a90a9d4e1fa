"""The coding of each input, fitted to the training rows: how to read it, and the features it gives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.model.graph import Graph, Steps
from bptorch.model.operations import Operation, evaluate
from bptorch.names import category_key, fold, label
from bptorch.tables.column import Column
from bptorch.tables.spellings import GAPS
from bptorch.tables.units import in_unit, named_unit

_CHUNK_VALUES = 2**17
_FIRST_DAY_COUNT = 10_000  # a spreadsheet's number for a day in 1927
# Missing-value codes: what data loggers and forms write where there is no reading.
MISSING_CODES = (
    *(-99, -99.9, -99.99, -999, -999.25, -999.9, -999.99, -9999, -9999.9, -99999, -32768),
    *(999, 999.9, 9999, 9999.9, 99999),
)


def near_range(low: float, high: float) -> tuple[float, float]:
    """The lowest and the highest plausible value of a column that runs from low to high."""
    margin = 2 * (high - low)
    return 0 if low >= 0 else low - margin, max(high + margin, 5 * high)


def is_missing_code(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which values are missing-value codes that lie far outside the range from low to high."""
    lowest, highest = near_range(low, high)
    far = (values < lowest) | (values > highest)
    if far.any():
        far[far] = np.isin(values[far], MISSING_CODES)
    return far


def as_floats(cells: pd.Series) -> np.ndarray:
    """Numbers of any type, with NaN for an empty cell."""
    return cells.to_numpy() if cells.dtype == np.float64 else cells.to_numpy(float, na_value=np.nan)


def mean_and_std(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, with no overflow near the ends of the float range."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    values = values / (size := np.abs(values).max())
    return float(values.mean() * size), float(values.std() * size)


class Feature(NamedTuple):
    """One input of a network: the column's value after these steps."""

    name: str
    steps: Steps


@dataclass(frozen=True)
class NumberInput:
    """One feature, ``(value - centre) / scale``. An empty cell counts as ``fill``, and a date as days."""

    kind: ClassVar[str] = "number"
    categories: ClassVar[Sequence[str]] = ()
    name: str
    centre: float = 0.0
    scale: float = 1.0
    fill: float = 0.0
    low: float = 0.0
    high: float = 0.0
    date: bool | None = False  # None in a model of format 1, which did not record it
    unit: str | None = None  # what was typed beside the numbers; None in a model of format 1
    codes: bool = False  # whether the usual missing-value codes count as empty cells, if they are far
    # Whether it is a count: it has no unit, no decimals and no negative value. None if not recorded.
    whole: bool | None = None
    missing: list[float] = field(default_factory=list)  # this column's own codes, which always count

    @cached_property
    def missing_codes(self) -> list[float]:
        """Every value that counts as an empty cell."""
        usual = np.array(MISSING_CODES if self.codes else [], float)
        codes = {*usual[is_missing_code(usual, self.low, self.high)].tolist(), *self.missing}
        return sorted(codes) if self.features else []

    @cached_property
    def features(self) -> list[Feature]:
        return [Feature(self.name, [("fill", self.fill), ("standardise", self.centre, self.scale)])]

    @property
    def description(self) -> str:
        kind = "a date, in days since 1899-12-30" if self.date else "a number"
        return f"{kind}, trained on {self.low:.15g} to {self.high:.15g}"

    def parse(self, column: Column) -> np.ndarray:
        """A table's column as the cells that ``read`` takes."""
        if column.reads_as_dates and self.date is False and self.low < _FIRST_DAY_COUNT:
            raise column.fault(
                int(pd.notna(column.words()).argmax()),
                "date_for_number",
                "{place}: {cell} is a date, but the model needs a number.",
            )
        if {self.low, self.high} <= {0, 1} and column.kind() == "text":
            words = pd.Series(column.words(), dtype=object).str.lower()
            if words.dropna().isin(["true", "false"]).all():
                return words.map({"true": 1, "false": 0}).to_numpy(float)
        return column.measurements() if self.unit is None else in_unit(column, self.unit, self.low, self.high)

    def read(self, cells: pd.Series) -> np.ndarray:
        """Floats, with NaN for empty cells and for codes."""
        values = self._numbers(cells)
        return np.where(coded, np.nan, values) if (coded := self._are_codes(values)).any() else values

    def coded(self, cells: pd.Series) -> np.ndarray:
        """Which cells hold a missing-value code."""
        return self._are_codes(self._numbers(cells))

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        """Cells that are not numbers are read as those of a file are."""
        values = as_floats(cells) if pd.api.types.is_numeric_dtype(cells.dtype) else None
        if values is None or np.isinf(values).any():
            values = self.parse(Column.of(cells))
        return values

    def _are_codes(self, values: np.ndarray) -> np.ndarray:
        coded = is_missing_code(values, self.low, self.high) if self.codes else np.zeros(len(values), bool)
        return coded | np.isin(values, self.missing) if self.missing else coded

    def unfamiliar(self, values: np.ndarray) -> np.ndarray:
        """Which of ``read``'s values lie outside the training range."""
        return (values < self.low) | (values > self.high)


class UnusedInput(NumberInput):
    """A column that never changed in the training rows. It keeps its place in a row, and gives no feature."""

    kind = "unused"
    features: ClassVar[list[Feature]] = []
    description = "not used, because it never changed in the training rows"

    def parse(self, column: Column) -> np.ndarray:
        return np.full(len(column.codes), self.fill)

    def read(self, cells: pd.Series) -> np.ndarray:
        return np.full(len(cells), self.fill)

    def coded(self, cells: pd.Series) -> np.ndarray:
        return np.zeros(len(cells), bool)


@dataclass(frozen=True)
class CategoryInput:
    """One-hot coding: a feature for each category, 1 or 0 minus its frequency in the training rows.

    An empty cell or an unseen category gives zeros, which stand for the average row. ``shares`` holds the
    frequencies.
    """

    kind: ClassVar[str] = "category"
    name: str
    categories: list[str]
    shares: list[float]

    @classmethod
    def fit(cls, cells: pd.Series) -> Self:
        codes, distinct = pd.factorize(cells)
        counts = pd.Series(np.bincount(codes[codes >= 0]), [label(cell) for cell in distinct], dtype=int)
        counts = counts[[bool(text.strip()) for text in counts.index]]
        counts = counts.groupby(level=0).sum()
        texts = sorted(counts.index, key=lambda text: (fold(text), text))
        return cls(str(cells.name), texts, (counts[texts] / counts.sum()).tolist())

    @cached_property
    def cased(self) -> bool:
        """Whether letter case tells categories apart, as in Co and CO. A cell's case must then match."""
        return len(set(map(category_key, self.categories))) < len(self.categories)

    @cached_property
    def features(self) -> list[Feature]:
        pairs = enumerate(zip(self.categories, self.shares, strict=True))
        return [
            Feature(f"{self.name} = {text}", [("indicator", k, frequency)]) for k, (text, frequency) in pairs
        ]

    @cached_property
    def spellings(self) -> dict[str, int]:
        """For exports: each category's position, and the same with or without a final full stop."""
        exact = {text: k for k, text in enumerate(self.categories)}
        others = {text[:-1] if text.endswith(".") else f"{text}.": k for text, k in exact.items()}
        taken = {"", *map(fold, exact)}
        return exact | {text: k for text, k in others.items() if fold(text) not in taken}

    @property
    def exact_spellings(self) -> dict[str, int]:
        """The texts that are matched letter for letter, before any others."""
        return self.spellings if self.cased else {text: k for k, text in enumerate(self.categories)}

    def parse(self, column: Column) -> np.ndarray:
        return column.texts()

    def read(self, cells: pd.Series) -> np.ndarray:
        """Each cell's position among the categories; NaN if it is empty, and -1 if it is unknown."""
        exact = self.exact_spellings
        keys = () if self.cased else (category_key, fold)
        alike: dict[str, float] = {key(text): k for key in keys for text, k in exact.items()}
        alike |= dict.fromkeys(["", *GAPS], np.nan)  # NA is missing even where Na is a category
        codes, distinct = pd.factorize(cells)
        found = [
            exact.get(label(cell).strip(), alike.get(fold(cell), alike.get(category_key(cell), -1)))
            for cell in distinct
        ]
        return np.array([*found, np.nan])[codes]

    def unfamiliar(self, values: np.ndarray) -> np.ndarray:
        return values < 0


Input = NumberInput | CategoryInput
CODINGS: dict[str, Any] = {coding.kind: coding for coding in (NumberInput, UnusedInput, CategoryInput)}


def fit_input(cells: pd.Series, scale: bool = True, **known: Any) -> Input:
    """``known`` is how a column of numbers was read: ``date``, ``unit``, ``codes`` and ``missing``."""
    name = str(cells.name)
    if not pd.api.types.is_numeric_dtype(cells):
        item = CategoryInput.fit(cells)
        return item if len(item.categories) > 1 else UnusedInput(name)
    values = NumberInput(name).read(cells)
    values = values[~np.isnan(values)]
    if not len(values):
        return UnusedInput(name)
    mean, std = mean_and_std(values)
    low, high = float(values.min()), float(values.max())
    centre, std = (mean, std) if scale else (0.0, 1.0)
    unitless = not (named_unit(name) or known.get("unit"))
    known["whole"] = bool(unitless and low >= 0 and high < 2**53 and (np.rint(values) == values).all())
    return (NumberInput if low < high else UnusedInput)(name, centre, std, mean, low, high, **known)


def fit_inputs(
    frame: pd.DataFrame,
    scale: bool = True,
    dates: Collection[str] = (),
    units: dict[Any, str] | None = None,
    codes: bool = False,
    missing: dict[Any, list[float]] | None = None,
) -> list[Input]:
    return [
        fit_input(
            cells,
            scale,
            date=name in dates,
            unit=(units or {}).get(name, ""),
            codes=codes,
            missing=(missing or {}).get(name, []),
        )
        for name, cells in frame.items()
    ]


def suits(item: Input, column: Column) -> bool:
    """Whether the column's median lies in the input's range."""
    middle = pd.Series(column.rough_numbers()).median()
    return not (item.features and (np.isnan(middle) or item.unfamiliar(np.array(middle))))


def widened(item: Input, cells: pd.Series, missing: list[float]) -> Input:
    """The same coding, with a training range that holds these cells too, and with these codes too."""
    if not (isinstance(item, NumberInput) and item.features):
        return item
    new = fit_input(pd.Series([item.low, item.high, *item.read(cells)]))
    assert isinstance(new, NumberInput)
    return replace(
        item,
        low=new.low,
        high=new.high,
        whole=new.whole and item.whole,
        missing=sorted({*item.missing, *missing}),
    )


def add_features(graph: Graph, features: Sequence[Sequence[Feature]], symbol: str = "") -> int:
    """Add the operations that turn a row of ``read``'s values into each input's features."""
    return graph.each(
        0, [(position, feature.steps) for position, group in enumerate(features) for feature in group], symbol
    )


def feature_operations(features: Sequence[Sequence[Feature]]) -> list[Operation]:
    add_features(graph := Graph(len(features)), features)
    return graph.operations


def encode(features: Sequence[Feature], values: np.ndarray) -> np.ndarray:
    """One input's features, along a new last axis."""
    if not features:
        return np.empty((*values.shape, 0))
    return evaluate(feature_operations([features]), {0: values[..., None]})[-1]


def encode_rows(
    features: Sequence[Sequence[Feature]], rows: np.ndarray, dtype: Any = np.float64
) -> np.ndarray:
    """(rows, features), from rows of ``read``'s values."""
    operations = feature_operations(features)
    result = np.empty((len(rows), operations[-1].width), dtype)
    length = max(_CHUNK_VALUES // result.shape[1], 64)
    for start in range(0, len(rows), length):
        result[start : start + length] = evaluate(operations, {0: rows[start : start + length]})[-1]
    return result


def read_rows(inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
    """A frame with the inputs' names as numbers, (rows, inputs). A category is its position."""
    return np.array([item.read(frame[item.name]) for item in inputs]).T


def encode_inputs(inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
    """The plain features, (rows, features), of a frame that has the inputs' exact names."""
    return encode_rows([item.features for item in inputs], read_rows(inputs, frame))
