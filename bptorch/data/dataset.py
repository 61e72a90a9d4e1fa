"""The rows and columns of one run."""

import hashlib
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.data.roles import ColumnRole
from bptorch.messages import Message
from bptorch.model.targets import Task
from bptorch.model.window import Window


class Scoring(Enum):
    """Where a run's score comes from."""

    TEST_ROWS = "the test rows, if there are any"
    CROSS_VALIDATION = "rounds that each hold some rows out"
    LATEST_ROWS = "the latest rows, after which the saved model trains on them too"


SPLIT_TYPE = "U18"
WITHIN = "test_within_groups"  # the split of test rows whose groups also have training rows


class Relation(NamedTuple):
    """Groups of related rows. A score can be for new groups, or for new rows of known groups."""

    noun: str  # what one group is: a "source", a "specimen", or just a "group"
    columns: list[str]  # in which a group's rows agree
    groups: np.ndarray
    leads: bool = True  # whether the headline and the intervals are for new groups
    replicates: np.ndarray | None = None  # rows that stay together even within a known group
    scores_both: bool = False  # false if the user chose the test rows


class Series(NamedTuple):
    """The time series behind a forecast's rows. The first two frames have a row for each time."""

    window: Window
    filled: pd.DataFrame  # the columns, with their gaps filled
    measured: pd.DataFrame  # the targets, with their gaps
    cells: pd.DataFrame  # the table as it was read, with the rows that are only history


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
    split: np.ndarray  # "train", "test", ``WITHIN`` or "unlabelled"
    notes: list[Message] = field(default_factory=list)  # what was read, filled and left out
    roles: list[ColumnRole] = field(default_factory=list)  # of the table's columns
    dates: frozenset[str] = frozenset()  # the inputs that are dates, counted in days
    units: dict[str, str] = field(default_factory=dict)  # what was typed beside each input's numbers
    codes: dict[str, list[float]] = field(default_factory=dict)  # each column's codes, which were emptied
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)  # of targets; the rest are found
    groups: np.ndarray | None = None  # rows with the same number stay on one side of every split
    relation: Relation | None = None  # its groups hold whole ``groups``, and a fit's own folds may cut them
    times: np.ndarray | None = None  # each row's place in time, if the folds are blocks of time
    weights: np.ndarray | None = None
    balanced: bool = False  # whether every class gets the same total weight
    scoring: Scoring = Scoring.TEST_ROWS
    rounds: int | None = None  # of the cross-validation, if fewer than usual
    joint: dict[str, dict[str, str]] | None = None  # the same as ``Targets.joint``
    seen: np.ndarray | None = None  # rows that an earlier fit may have trained on; never test rows
    series: Series | None = None
    residual: bool = False  # whether the targets are another model's residuals

    @classmethod
    def of(cls, inputs: pd.DataFrame, targets: pd.DataFrame, task: Task) -> Self:
        """A dataset in which every row is a training row."""
        return cls("data", task, inputs, inputs, targets, np.full(len(inputs), "train"))

    @property
    def window(self) -> Window | None:
        return self.series.window if self.series else None

    @cached_property
    def table_fingerprint(self) -> str:
        """A hash of the cells as they were read. No rule about roles, groups or splits changes it."""
        cells = self.series.cells if self.series else self.cells
        digest = hashlib.sha256(repr(list(cells)).encode())
        digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash that tells whether a checkpoint was made from these rows."""
        digest = hashlib.sha256(repr([self.task, *self.inputs, *self.targets]).encode())
        for part in (self.inputs, self.targets, pd.Series(self.split == "train")):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        for array in (self.groups, self.weights, self.times, self.seen):
            digest.update(b"" if array is None else array.tobytes())
        if self.scoring is Scoring.CROSS_VALIDATION and (self.relation or self.rounds):
            digest.update(repr(self.rounds).encode())
            digest.update(self.as_scored.groups_of(self.rows("train")).tobytes())
        return digest.hexdigest()

    @property
    def by_relation(self) -> Self:
        """A copy in which no split cuts a group of related rows."""
        return replace(self, groups=self.relation.groups) if self.relation else self

    @property
    def cuts_relation(self) -> bool:
        """Whether a fit's own folds may cut the groups of related rows."""
        rows = self.rows("train")
        return bool(self.by_relation.groups_of(rows).max() < self.groups_of(rows).max())

    @property
    def as_scored(self) -> Self:
        """A copy with the groups that the headline score holds out."""
        return self.by_relation if self.relation and self.relation.leads else self

    @property
    def order_in_time(self) -> np.ndarray | None:
        return self.times if self.window is None else np.arange(len(self.split))

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)

    @property
    def fit_rows(self) -> np.ndarray:
        """The training rows. A forecast leaves out those after the first test row's forecast origin."""
        train, test = self.rows("train"), self.rows("test")
        if self.window and self.window.every_step and len(test):
            return train[train <= test[0] - self.window.horizon]
        return train

    @property
    def new_rows(self) -> np.ndarray:
        """The training rows that may be held out: those that were not ``seen``."""
        return np.flatnonzero((self.split == "train") & (True if self.seen is None else ~self.seen))

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """These rows' groups, numbered from 0."""
        return np.arange(len(rows)) if self.groups is None else pd.factorize(self.groups[rows])[0]

    def training_on(self, rows: np.ndarray) -> Self:
        """A copy whose only training rows are ``rows``. The other training rows become test rows."""
        split = np.where(self.split == "train", "test", self.split).astype(SPLIT_TYPE)
        split[rows] = "train"
        return replace(self, split=split)
