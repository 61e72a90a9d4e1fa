"""Several columns that are one class: one-hot columns, or yes/no targets that can be true together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.settings import DataSettings
from bptorch.data.sources import Sources
from bptorch.messages import Message
from bptorch.names import category_key
from bptorch.tables.column import Column
from bptorch.tables.table import Table, distinct_names

Joint = dict[str, dict[str, str]]  # for each target, its label in each joint class
_FEWEST_ROWS = 8  # with fewer, as in XOR, columns may look one-hot by chance
_MARKED = 0.9  # one-hot columns mark at least this fraction of the rows; the other rows are mistakes


def joined_targets(
    sources: Sources, roles: Roles, settings: DataSettings, numbered: bool
) -> tuple[Sources, Roles, Joint]:
    """If several columns form one class, add that class as a new column and make it the target.

    With ``numbered``, one-hot classes are numbered from 1 instead of taking their columns' names.
    """
    table = sources.main
    names = [column.name for column in roles.targets]
    joint = Joint()
    if not settings.guess or settings.lags is not None:
        return sources, roles, joint
    run = _one_hot_run(table, roles) if len(names) == 1 and not (settings.target and settings.inputs) else []
    if run:
        if settings.target is not None or settings.task == "regression":
            return (
                sources,
                roles.assigned([name for name in run if name != names[0]], Role.UNUSED, Reason.ONE_HOT),
                joint,
            )
        names = run
    columns = list(map(table.column, names))
    if len(names) == 1 or settings.task == "regression":
        return sources, roles, joint
    if levels := _levels(roles.targets[0]) if run else _one_hot_levels(columns):
        numbered |= not all(column.named for column in columns)
        classes = np.array([*(range(1, len(names) + 1) if numbered else names), None], object)
        labels = [classes[_hot_places(source, names, levels)] for source in sources.tables]
        name = "class"
        note = Message(
            "one_hot_class",
            "Read the one-hot columns {names} as one class. data.task=regression keeps them apart.",
            names=list(names),
            overrides=[{"data.task": "regression"}],
        )
    elif settings.task == "classification" or all(column.kind() == "text" for column in columns):
        words = [
            pd.DataFrame({name: source.column(name).words() for name in names}).map(category_key, "ignore")
            for source in sources.tables
        ]
        labels = [_combinations(frame) for frame in words]
        joint = {
            name: dict(zip(labels[0][known := pd.notna(labels[0])], target_words[known], strict=True))
            for name, target_words in words[0].items()
        }
        name = " & ".join(names)
        note = Message("joint_class", "Each combination of {names} is one class.", names=list(names))
    else:
        return sources, roles, joint
    name = distinct_names([*table.names, name])[-1]
    tables = [
        replace(
            source,
            columns=[
                *source.columns,
                Column.of(pd.Series(source_labels, source.origin.rows, object, name), source.origin.label),
            ],
        )
        for source, source_labels in zip(sources.tables, labels, strict=True)
    ]
    tables[0] = replace(tables[0], notes=[*table.notes, note])
    roles = replace(roles, table=tables[0]).assigned(names, Role.UNUSED, Reason.COMBINED)
    return replace(sources, tables=tables), roles.assigned([name], Role.TARGET, Reason.COMBINED), joint


def _marks(column: Column) -> np.ndarray:
    """The column's numbers, with True and False as 1 and 0."""
    if column.kind() != "text":
        return column.rough_numbers()
    return pd.Series(column.texts()).str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(float)


def _levels(column: Column) -> list[float]:
    marks = _marks(column)
    return np.unique(marks[~np.isnan(marks)]).tolist()


def _one_hot_levels(columns: list[Column]) -> list[float]:
    """The low and the high value, such as 0 and 1 or 0.1 and 0.9, if each row has just one that is high."""
    values = np.column_stack([_marks(column) for column in columns])
    values = values[~np.isnan(values).all(axis=1)]
    levels = np.unique(values).tolist()
    return levels if len(levels) == 2 and ((values == levels[1]).sum(axis=1) == 1).all() else []


def _one_hot_run(table: Table, roles: Roles) -> list[str]:
    """The target with its neighbours among the default inputs, if together they are one-hot."""
    target = roles.targets[0]
    inputs = {column.name for column in roles.inputs}
    free = set(table.names) - inputs - set(roles.names(Reason.DROPPED)) if roles.inputs_named else inputs
    if len(levels := _levels(target)) != 2:
        return []
    target_place = table.names.index(target.name)
    numbers = _marks(target)
    if (known := ~np.isnan(numbers)).sum() < _FEWEST_ROWS:
        return []
    run = [target_place]
    count = (numbers[known] == levels[1]) * 1
    for side in (range(target_place - 1, -1, -1), range(target_place + 1, len(table.columns))):
        for place in side:
            neighbour = _marks(table.columns[place])[known]
            if (
                count.all()
                or table.names[place] not in free
                or not np.isin(neighbour, levels).all()
                or (count + (neighbour == levels[1]) > 1).any()
            ):
                break
            run = [*run, place]
            count = count + (neighbour == levels[1])
    return [table.names[place] for place in sorted(run)] if len(run) > 1 and count.mean() >= _MARKED else []


def _hot_places(table: Table, names: list[str], levels: list[float]) -> np.ndarray:
    """For each row, the position in ``names`` of its hot column, or -1 if the row has no values."""
    values = np.column_stack([_marks(table.column(name)) for name in names])
    hot = values == levels[1]
    empty = np.isnan(values).all(axis=1)
    if (wrong := ~empty & (hot.sum(axis=1) != 1)).any():
        raise table.column(names[0]).fault(
            int(wrong.argmax()),
            "not_one_hot",
            "{place}: {cell} begins one-hot columns that do not mark one class. "
            "Correct the row, or add data.guess=false.",
            overrides=[{"data.guess": False}],
        )
    return np.where(empty, -1, hot.argmax(axis=1))


def _combinations(words: pd.DataFrame) -> np.ndarray:
    texts = [
        ", ".join(f"{name}={word}" for name, word in zip(words, row, strict=True)) for row in words.to_numpy()
    ]
    return np.where(words.notna().all(axis=1), np.array(texts, object), None)  # type: ignore[call-overload]
