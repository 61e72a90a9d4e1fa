"""How a table of samples is scored: which rows belong together, and which are held out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import SPLIT_TYPE, WITHIN, Dataset, Scoring
from bptorch.data.drift import JUDGED_ROWS, drifts
from bptorch.data.origins import Origins
from bptorch.data.relations import with_groups
from bptorch.data.settings import TEST_FRACTION, DataSettings
from bptorch.data.splits import cross_validation, hold_out, known_group_rows
from bptorch.messages import Message

SMALL_TABLE = 500  # up to so many rows are cross-validated; a group counts as one row
_FIVE_ROUND_ROWS = 200  # from so many rows on, ten rounds would take too long
_ROUNDS = 10
_SLOW_ROUNDS = 5
_FEW_ROWS = 20  # up to this many rows get leave-one-out cross-validation
_FEWEST_TIMES = 12  # fewer distinct dates are blocks, such as years, and not a course of time
_TOO_FEW = Message("no_test_rows", "There are too few rows to hold any out for a test.")


def with_structure(
    dataset: Dataset,
    labels: pd.DataFrame,
    sources: Origins | None,
    dates: pd.Series | None,
    settings: DataSettings,
) -> Dataset:
    """The dataset with its groups and its order in time.

    For each training row, ``labels`` has its IDs, ``sources`` its source and ``dates`` its time.
    """
    return _dated(with_groups(dataset, labels, sources, settings.group_word), dates, settings.split)


def with_scoring(dataset: Dataset, settings: DataSettings, seed: int) -> Dataset:
    """The dataset with test rows or cross-validation, unless the user has chosen the test rows."""
    if len(dataset.rows("test")) or settings.test_fraction == 0 or not len(dataset.new_rows):
        return dataset
    if dataset.relation and (dataset.relation.leads or dataset.seen is None):
        dataset = replace(dataset, relation=dataset.relation._replace(scores_both=True))
    count = dataset.as_scored.groups_of(dataset.new_rows).max() + 1
    latest = dataset.times is not None
    if settings.test_fraction == "auto" and count <= SMALL_TABLE and not latest:
        large = len(dataset.new_rows) >= _FIVE_ROUND_ROWS
        crossed = replace(dataset, scoring=Scoring.CROSS_VALIDATION, rounds=_SLOW_ROUNDS if large else None)
        return crossed if usual_rounds(crossed, seed) else _noted(dataset, _TOO_FEW)
    split = dataset.split.astype(SPLIT_TYPE)
    test = hold_out(dataset, settings.held_out_fraction, seed)
    if not len(test):
        return _noted(dataset, _TOO_FEW)
    split[test] = "test"
    if dataset.relation and dataset.relation.leads and settings.finds_groups:
        split[known_group_rows(dataset, np.flatnonzero(split == "train"), 0, seed)] = WITHIN
    if latest:
        dataset = _noted(
            dataset,
            Message("latest_test_rows", "The test rows are the latest {test_count:,}.", test_count=len(test)),
        )
    return replace(dataset, split=split, scoring=Scoring.LATEST_ROWS if latest else Scoring.TEST_ROWS)


def new_group_rounds(dataset: Dataset, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rounds that score new groups, where those are too few for the headline."""
    relation = dataset.relation
    if not relation or relation.leads or not relation.scores_both:
        return []
    return cross_validation(dataset.by_relation, _SLOW_ROUNDS, seed, exactly=False)


def usual_rounds(dataset: Dataset, seed: int, slow: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
    """The default cross-validation rounds of a small table, or none if it has too few rows.

    A ``slow`` fit, such as a search, gets fewer rounds.
    """
    few = dataset.groups_of(dataset.new_rows).max() < _FEW_ROWS
    fewer = _SLOW_ROUNDS if slow else dataset.rounds
    rounds = cross_validation(dataset, fewer, seed, exactly=False) if fewer else []
    return rounds or cross_validation(dataset, _FEW_ROWS if few else _ROUNDS, seed, exactly=False)


def _noted(dataset: Dataset, note: Message) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note])


def times_of(dataset: Dataset, dates: pd.Series | None) -> np.ndarray:
    """Each training row's rank in time, or in the file. A group stands at the time of its last row."""
    rows = dataset.rows("train")
    row_times = pd.Series(rows) if dates is None else dates
    ranks = row_times.rank(method="min" if row_times.nunique() >= _FEWEST_TIMES else "first")
    times = np.zeros(len(dataset.split))
    times[rows] = ranks.groupby(dataset.as_scored.groups_of(rows)).transform("max")
    return times


def is_drifting(dataset: Dataset, dates: pd.Series | None) -> bool:
    """Whether the training rows drift. The latest take no part, since they may become test rows."""
    dated = dates is not None and dates.nunique() >= _FEWEST_TIMES
    if dataset.relation and dataset.relation.leads and not dated:  # the file is in the order of the groups
        return False
    rows = dataset.rows("train")
    firsts = rows[np.unique(dataset.as_scored.groups_of(rows), return_index=True)[1]]
    firsts = firsts[np.argsort(times_of(dataset, dates)[firsts], kind="stable")]
    early = firsts[: round(len(firsts) * (1 - TEST_FRACTION))][-JUDGED_ROWS:]
    name = getattr(dates, "name", None)
    # If only a time such as "Time (s)" moves gradually, this is a curve, with new rows between these.
    clock = name if dated and name not in dataset.dates else None
    classes = dataset.task == "classification"
    return drifts(dataset.inputs.iloc[early], dataset.targets.iloc[early], classes, dated, clock)


def _dated(dataset: Dataset, dates: pd.Series | None, split: str) -> Dataset:
    if split == "random" or (split == "auto" and not is_drifting(dataset, dates)):
        return dataset
    if split == "auto":
        note = Message(
            "drift",
            "Rows that are neighbours in the file resemble each other, so a random split would "
            "score too well. Validation uses blocks of rows; data.split=random mixes them."
            if dates is None
            else "Rows that are neighbours by '{name}' resemble each other, so a random split would "
            "score too well. Validation uses blocks of time; data.split=random mixes the rows.",
            name=getattr(dates, "name", None),
            overrides=[{"data.split": "random"}],
        )
    elif dates is None:
        note = Message("blocks_of_file", "Validation uses blocks of time, by the order of the file.")
    else:
        note = Message("blocks_of_time", "Validation uses blocks of time, by '{column}'.", column=dates.name)
    return _noted(replace(dataset.as_scored, relation=None, times=times_of(dataset, dates)), note)
