"""A model's columns: what it reads, what it predicts, and how a caller's data become rows of numbers."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.model.inputs import Feature, Input, NumberInput, near_range, read_rows
from bptorch.model.targets import Targets
from bptorch.model.window import Window
from bptorch.names import fold, headings_for


@dataclass(frozen=True)
class Schema:
    inputs: list[Input]
    targets: Targets
    window: Window | None = None  # how a forecast's inputs come from its series
    named: bool = True  # an imported network has no names for its columns, so it takes them in order

    @property
    def input_names(self) -> list[str]:
        return [item.name for item in self.inputs]

    @property
    def features(self) -> list[list[Feature]]:
        """Each input's plain features: a standardised number, or an indicator for each category."""
        return [item.features for item in self.inputs]

    def renamed(self, inputs: list[str], targets: list[str]) -> Self:
        items = [replace(item, name=name) for item, name in zip(self.inputs, inputs, strict=True)]
        return replace(self, inputs=items, targets=replace(self.targets, names=targets), named=True)

    def columns(self, data: Any) -> pd.DataFrame:
        """The inputs among the data, under the model's names."""
        names = self.input_names
        if not isinstance(data, pd.DataFrame):
            if np.ndim(data) != 2 or np.shape(data)[1] != len(names):
                raise InputError(
                    "wrong_row_length",
                    "Expected rows of {count} values: {names:60}.",
                    count=len(names),
                    names=names,
                )
            return pd.DataFrame(data, columns=names)
        given = list(data.columns)
        if not self.named and len(given) == len(names) and set(map(fold, given)) != set(names):
            return data.set_axis(names, axis=1)
        found = zip(names, headings_for(list(dict.fromkeys(names + self.targets.names)), given), strict=False)
        return data.iloc[:, [_position(*pair, given) for pair in found]].set_axis(names, axis=1)

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """A frame with the inputs' names as numbers, (rows, inputs). A category is its position."""
        return read_rows(self.inputs, frame)

    def read_any(self, data: Any) -> np.ndarray:
        """``read`` for a data frame or an array, with warnings of codes and of unseen categories."""
        if type(data) is np.ndarray and data.dtype.kind in "fi" and data.shape[1:] == (len(self.inputs),):
            lowest, highest = self._plain_ranges
            # A fast path: building a frame would take far longer than predicting a few rows.
            if ((lowest <= data) & (data <= highest)).all():
                return data.astype(float, copy=False)
        frame = self.columns(data)
        numbers = self.read(frame)
        for item, values in zip(self.inputs, numbers.T, strict=True):
            if item.categories and (unseen := item.unfamiliar(values)).any():
                message = Message(
                    "unseen_category",
                    "Column '{name}' holds '{cell}', which no training row had; it counts as empty. "
                    "The model knows: {categories:60}.",
                    name=item.name,
                    cell=frame[item.name][unseen].iloc[0],
                    categories=list(item.categories),
                )
                warnings.warn(message, stacklevel=3)
            elif (
                isinstance(item, NumberInput)
                and np.isnan(values).any()
                and (coded := item.coded(frame[item.name])).any()
            ):
                message = Message(
                    "code_as_missing",
                    "Column '{name}' holds {cell}, a code for no reading; it counts as empty.",
                    name=item.name,
                    cell=frame[item.name][coded].iloc[0],
                )
                warnings.warn(message, stacklevel=3)
        return numbers

    @cached_property
    def _plain_ranges(self) -> tuple[np.ndarray, ...]:
        """For each input, the lowest and the highest number that ``read`` is sure to leave unchanged."""
        ends = [
            near_range(item.low, item.high) if isinstance(item, NumberInput) and not item.missing else (1, 0)
            for item in self.inputs
        ]
        return tuple(np.array(ends, float).T.copy())


def _position(name: str, found: list[int], given: list[Any]) -> int:
    if not found:
        raise InputError(
            "input_missing",
            "The model's input '{name}' is missing. The columns are: {columns:60}.",
            name=name,
            columns=given,
        )
    if len(found) > 1:
        raise InputError(
            "input_repeated",
            "The model's input '{name}' stands more than once. The columns are: {columns:60}.",
            name=name,
            columns=given,
        )
    return found[0]
