"""The rows and columns of one run."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bptorch.model.fitted import Window
from bptorch.model.targets import Task


@dataclass(frozen=True)
class Dataset:
    """``cells``, ``inputs``, ``targets`` and ``split`` have the same rows in the same order.

    The frames' index is each row's number as the user sees it. A forecast's rows run oldest first
    and end with the unlabelled rows beyond the end of the file.
    """

    name: str
    task: Task
    cells: pd.DataFrame  # every column as it was read, for predictions.csv
    inputs: pd.DataFrame  # floats, or text for categories; NaN where empty
    targets: pd.DataFrame  # floats, or one column of class labels; NaN in unlabelled rows
    split: np.ndarray  # "train", "test" or "unlabelled"
    notes: list[str] = field(default_factory=list)  # what was read, filled and left out
    window: Window | None = None
    last_value: pd.DataFrame | None = None  # a forecast's "repeat the last value", shaped as targets
    dates: frozenset[str] = frozenset()  # the inputs that are dates, counted in days

    @classmethod
    def of(
        cls, inputs: pd.DataFrame, targets: pd.DataFrame, task: Task, window: Window | None = None
    ) -> Self:
        """Rows that are all training rows."""
        return cls("data", task, inputs, inputs, targets, np.full(len(inputs), "train"), window=window)

    @cached_property
    def fingerprint(self) -> str:
        """Tells whether a checkpoint was made from these rows."""
        digest = hashlib.sha256(repr([self.task, *self.inputs, *self.targets]).encode())
        for part in (self.inputs, self.targets, pd.Series(self.split == "train")):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)
