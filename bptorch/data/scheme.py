"""How a table of samples is scored: which rows belong together, and which are held out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset, Scoring
from bptorch.data.drift import any_autocorrelated, drifts
from bptorch.data.groups import joined_groups, labelled_groups, replicates, shared_values
from bptorch.data.settings import NO_GROUP, TEST_FRACTION, DataSettings
from bptorch.data.splits import cross_validation, hold_out
from bptorch.errors import InputError
from bptorch.messages import Message

SMALL_TABLE = 200  # rows; a group counts as one row
_ROUNDS = 10
_SLOW_ROUNDS = 5
_FEW_ROWS = 20  # up to this many rows get leave-one-out cross-validation
_FEWEST_TIMES = 12  # with fewer distinct dates, the rows of one date may be split
_ROWS_CHECKED = 10_000  # the rows that are checked for repeated inputs
_TOO_FEW = Message("no_test_rows", "There are too few rows to hold any out for a test.")


def with_structure(
    dataset: Dataset, labels: pd.DataFrame, dates: pd.Series | None, settings: DataSettings
) -> Dataset:
    """The dataset with its groups and its order in time.

    For each training row, ``labels`` name its group and ``dates`` says when it was measured.
    """
    return _dated(_grouped(dataset, labels, settings), dates, settings)


def with_scoring(dataset: Dataset, settings: DataSettings, seed: int) -> Dataset:
    """The dataset with test rows or cross-validation, unless the user has chosen the test rows."""
    if len(dataset.rows("test")) or settings.test_fraction == 0 or not len(dataset.new_rows):
        return dataset
    count = dataset.groups_of(dataset.new_rows).max() + 1
    latest = dataset.times is not None
    if settings.test_fraction == "auto" and count < SMALL_TABLE and not latest:
        if usual_rounds(dataset, seed):
            return replace(dataset, scoring=Scoring.CROSS_VALIDATION)
        return _noted(dataset, _TOO_FEW)
    split = dataset.split.copy()
    test = hold_out(dataset, settings.held_out_fraction, seed)
    if not len(test):
        return _noted(dataset, _TOO_FEW)
    split[test] = "test"
    if latest:
        dataset = _noted(
            dataset,
            Message("latest_test_rows", "The test rows are the latest {test_count:,}.", test_count=len(test)),
        )
    return replace(dataset, split=split, scoring=Scoring.LATEST_ROWS if latest else Scoring.TEST_ROWS)


def usual_rounds(dataset: Dataset, seed: int, slow: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
    """The default cross-validation rounds of a small table, or none if it has too few rows.

    A ``slow`` fit, such as a search, gets fewer rounds.
    """
    few = dataset.groups_of(dataset.new_rows).max() < _FEW_ROWS
    rounds = cross_validation(dataset, _SLOW_ROUNDS, seed, exactly=False) if slow else []
    return rounds or cross_validation(dataset, _FEW_ROWS if few else _ROUNDS, seed, exactly=False)


def _noted(dataset: Dataset, note: Message) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note])


def _grouped(dataset: Dataset, labels: pd.DataFrame, settings: DataSettings) -> Dataset:
    rows = dataset.rows("train")
    found = replicates(dataset.inputs.iloc[rows]) if settings.group is None else None
    kind = "replicates_grouped"
    template = (
        "Kept replicates (rows with identical inputs) together in every split: "
        "{rows:,} rows in {groups:#group}. data.group=none splits them."
    )
    if not labels.empty:
        named = labelled_groups(labels)
        if not named.any():
            raise InputError(
                "single_group",
                "data.group: all rows agree in {labels}, so none can be held out.",
                labels=list(labels),
                overrides=[{"data.group": NO_GROUP}],
            )
        found = named if found is None else joined_groups(named, found)
        kind = "labels_grouped"
        template = (
            "Kept rows with the same {names} together in every split: "
            "{rows:,} rows in {groups:#group}. data.group=none splits them."
        )
        if found is not named:
            kind = "labels_and_replicates_grouped"
            template = (
                "Kept rows with the same {names} and replicates (rows with identical inputs) together in "
                "every split: {rows:,} rows in {groups:#group}. data.group=none splits them."
            )
    if found is None:
        distinct = (
            len(rows)
            if settings.group
            else shared_values(dataset.inputs.iloc[rows[:_ROWS_CHECKED]]).max() + 1
        )
        if distinct <= min(len(rows), _ROWS_CHECKED) / 2:
            note = Message(
                "few_distinct_rows",
                "The inputs have few distinct values, so the score is for new rows with those same values.",
            )
            return _noted(dataset, note)
        return dataset
    groups = -1 - np.arange(len(dataset.split))
    groups[rows] = found
    note = Message(
        kind,
        template,
        names=list(labels),
        rows=len(rows),
        groups=found.max() + 1,
        overrides=[{"data.group": NO_GROUP}],
    )
    return _noted(replace(dataset, groups=groups), note)


def _dated(dataset: Dataset, dates: pd.Series | None, settings: DataSettings) -> Dataset:
    if settings.split == "random" or (settings.split == "auto" and dates is None):
        return dataset
    rows = dataset.rows("train")
    times = np.zeros(len(dataset.split))
    row_times = pd.Series(rows) if dates is None else dates
    groups = dataset.groups_of(rows)
    ranks = row_times.rank(method="min" if row_times.nunique() >= _FEWEST_TIMES else "first")
    times[rows] = ranks.groupby(groups).transform("max")
    note = Message("blocks_of_file", "Validation uses blocks of time, by the order of the file.")
    if dates is not None:
        note = Message("blocks_of_time", "Validation uses blocks of time, by '{column}'.", column=dates.name)
    if settings.split == "auto":
        firsts = rows[np.unique(groups, return_index=True)[1]]
        firsts = firsts[np.argsort(times[firsts], kind="stable")]
        early = firsts[: round(len(firsts) * (1 - TEST_FRACTION))]  # the later ones may become test rows
        inputs = dataset.inputs.iloc[early]
        name = getattr(dates, "name", None)
        if name in inputs and name not in dataset.dates and not any_autocorrelated(inputs.drop(columns=name)):
            return dataset  # the table is a curve against time, and new rows will lie between these
        if not drifts(inputs, dataset.targets.iloc[early], dataset.task == "classification"):
            return dataset
        note = Message(
            "drift",
            "Rows that are neighbours by '{name}' resemble each other, so a random split would "
            "score too well. Validation uses blocks of time; data.split=random mixes the rows.",
            name=name,
            overrides=[{"data.split": "random"}],
        )
    return _noted(replace(dataset, times=times), note)
