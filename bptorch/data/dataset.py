"""The rows and columns of one run."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bptorch.model.core import Model
from bptorch.model.targets import Task
from bptorch.model.window import Window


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
    series: pd.DataFrame | None = None  # a forecast's columns at each time, from the first; gaps are filled
    measured: pd.DataFrame | None = None  # its targets, with their gaps
    dates: frozenset[str] = frozenset()  # the inputs that are dates, counted in days
    units: dict[str, str] = field(default_factory=dict)  # what was typed beside each input's numbers
    groups: np.ndarray | None = None  # rows with the same number stay on one side of every split
    times: np.ndarray | None = None  # each row's place in time, if folds are to be blocks of it
    weights: np.ndarray | None = None
    balanced: bool = False  # whether every class is to count as much as any other
    cross_validated: bool = False  # whether the score comes from rounds that each hold some rows out
    relearns: bool = False  # whether the saved model learns the test rows too, after they have scored it
    whole: "Dataset | None" = None  # the rows for that, where they are not just these
    joint: dict[str, dict[str, str]] | None = None  # as ``Targets`` has it
    start: Model | None = None  # a saved model that is to go on learning
    learnt: np.ndarray | None = None  # whether that may have learnt each row, or one of its group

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
        for array in (self.groups, self.weights, self.times, self.learnt):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()

    @property
    def order_in_time(self) -> np.ndarray | None:
        return self.times if self.window is None else np.arange(len(self.split))

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)

    @property
    def fit_rows(self) -> np.ndarray:
        """The training rows, less those of a forecast that lie after the first test row's origin."""
        train, test = self.rows("train"), self.rows("test")
        if self.window and self.window.every_step and len(test):
            return train[train <= test[0] - self.window.horizon]
        return train

    @property
    def new_rows(self) -> np.ndarray:
        """The training rows that may be held out: all, unless the ``start`` has learnt some."""
        return np.flatnonzero((self.split == "train") & (True if self.learnt is None else ~self.learnt))

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """These rows' groups, numbered from 0."""
        return np.arange(len(rows)) if self.groups is None else pd.factorize(self.groups[rows])[0]

    def learning(self, rows: np.ndarray) -> Self:
        """With just these as its training rows."""
        split = np.where(self.split == "train", "test", self.split).astype("U10")
        split[rows] = "train"
        return replace(self, split=split)
