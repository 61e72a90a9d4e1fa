"""The task, and the targets' values or class labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.data.column_names import CLASS_NAME
from bptorch.data.sources import Sources
from bptorch.data.splits import FEWEST_TRAINING_ROWS
from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.model.targets import Task
from bptorch.names import fold
from bptorch.tables.column import Column
from bptorch.tables.limits import CATEGORIES
from bptorch.tables.spellings import GAP, NUMBER

_MOST_GRADES = 20
_ROWS_PER_GRADE = 3


def labelled_rows(targets: Sequence[Column], partial: bool) -> np.ndarray:
    """Which rows have a value for every target or, if ``partial``, for any."""
    present = [
        pd.notna(target.words()) if target.kind() == "text" else target.kinds > GAP for target in targets
    ]
    return np.any(present, axis=0) if partial else np.all(present, axis=0)


def decide_task(targets: Sequence[Column], rows: np.ndarray, asked: str, guesses: bool) -> Task:
    column = targets[0]
    for target in targets:
        if target.kind(rows) == "date":
            raise InputError(
                "target_is_date",
                "The target '{column}' holds dates. Name another with data.target.",
                column=target.name,
            )
    if len(targets) > 1 and asked == "classification":
        raise InputError(
            "classes_need_one_target",
            "With data.guess=false, classes need one target column.",
            overrides=[{"data.guess": True}],
        )
    if len(targets) > 1 or asked == "regression":
        return "regression"
    if asked == "classification":
        return "classification"
    if column.kind(rows) == "text":
        _check_not_measured(column, rows)
        return "classification"
    values = np.unique(column.numbers()[rows])
    if len(values) == 2:
        return "classification"
    whole = (values % 1 == 0).all()
    if guesses and whole and len(values) <= len(rows) / 2 and CLASS_NAME.fullmatch(fold(column.name)):
        return "classification"
    if whole and 3 <= len(values) <= min(_MOST_GRADES, len(rows) / _ROWS_PER_GRADE):
        count = len(values)
        low, high = values[0], values[-1]
        raise InputError(
            "task_unclear",
            "The target '{column}' holds {count} whole numbers from {low:g} to {high:g}, which "
            "could be classes or a quantity. Add data.task=classification or "
            "data.task=regression.",
            column=column.name,
            count=count,
            low=low,
            high=high,
            overrides=[{"data.task": "classification"}, {"data.task": "regression"}],
        )
    return "regression"


def _check_not_measured(column: Column, rows: np.ndarray) -> None:
    """Refuse many classes that are numbers with marks, such as 51.7* or 51.7 [48.2, 55.0]."""
    words = column.words_of(rows).dropna()
    marked = words[words.str.match(r"\W? ?\d+[.,]\d")]
    varied = marked.nunique() > max(_MOST_GRADES / 2, len(words) / _ROWS_PER_GRADE)
    if varied and len(marked) > len(words) / 2:
        odd = marked.index[column.kinds[rows[marked.index]] != NUMBER]
        raise column.fault(
            rows[(odd if len(odd) else marked.index)[0]],
            "target_has_marks",
            "{place}: {cell} looks like a measurement with marks. Leave just the number in each cell; or, if "
            "these are classes, add data.task=classification.",
            overrides=[{"data.task": "classification"}],
        )


def class_labels(
    sources: Sources, first: Column, rows: np.ndarray, policy: str
) -> tuple[np.ndarray, list[Message]]:
    """A target's labels as plain str, int or float, NaN where missing; and notes.

    The training ``rows`` decide the labels' type and spelling.
    """
    if first.kind(rows) == "text":
        words, notes = sources.categories(first, rows, None, policy)
        codes, labels = pd.factorize(words)
    else:
        codes, values = pd.factorize(sources.numbers(first))
        notes = []
        labels = [int(value) if value.is_integer() else value for value in values.tolist()]
    count = len(np.unique(codes[rows]))
    advice = "Name another column with data.target, or set data.task=regression if it holds quantities."
    CATEGORIES.check(count, f"The target '{first.name}'", advice)
    if count == len(rows):
        example = str(labels[codes[rows[0]]])[:80]
        raise InputError(
            "class_in_every_row",
            "The target '{column}' is a new class in every row, such as '{example}'. Name "
            "another column with data.target, or set data.task=regression if it holds quantities.",
            column=first.name,
            example=example,
        )
    return np.array([*labels, np.nan], dtype=object)[codes], notes


def check_varies(targets: pd.DataFrame, rows: np.ndarray) -> None:
    for name, column in targets.iloc[rows].items():
        if column.nunique() < 2:
            value = next(iter(column.dropna()), "empty")
            raise InputError(
                "constant_target",
                "The target '{name}' is {value} in every training row, so there is nothing to learn. "
                "Name another with data.target, or choose other test rows.",
                name=name,
                value=value,
            )


def idle_targets(targets: pd.DataFrame, rows: np.ndarray) -> list[str]:
    """The targets that are constant or have too few values in these rows. Empty if all of them are."""
    known = targets.iloc[rows]
    idle = known.columns[(known.nunique() < 2) | (known.count() < FEWEST_TRAINING_ROWS)]
    return list(idle) if len(idle) < targets.shape[1] else []
