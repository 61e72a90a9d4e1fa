"""The columns that ``data.target``, ``data.inputs`` and ``data.drop`` name."""

import re
from dataclasses import dataclass, replace

import numpy as np

from bptorch.data.settings import NO_GROUP, DataSettings
from bptorch.errors import InputError
from bptorch.names import fold
from bptorch.tables.column import Column
from bptorch.tables.table import Table

_REMARKS = re.compile(r"remarks?|notes?|comments?|bemerkung(?:en)?|备注|備註|備考")


@dataclass(frozen=True)
class Choice:
    targets: list[Column]
    inputs: list[Column]  # those named, or else every column that is not a target or dropped
    inputs_named: bool
    dropped: list[str]
    groups: list[Column]
    weight: Column | None
    known: list[Column]
    guesses: bool  # as ``data.guess``


def choose_columns(table: Table, settings: DataSettings) -> Choice:
    own = table
    if settings.targets_apart:  # positions count in that table
        own = replace(table, columns=[one for one in table.columns if one.name in table.outputs])
    targets = named_columns(own, "data.target", settings.target)
    inputs = named_columns(table, "data.inputs", settings.inputs)
    dropped = named_columns(table, "data.drop", settings.drop)
    ungrouped = fold(settings.group) == NO_GROUP
    groups = [] if ungrouped else named_columns(table, "data.group", settings.group)
    weights = named_columns(table, "data.weight", settings.weight)
    known = named_columns(table, "data.known", settings.known)
    if both := [name for name in known if name in (*targets, *dropped)]:
        raise InputError(f"'{both[0]}' is in data.known, so it cannot be a target or be dropped.")
    if len(weights) > 1 or set(weights) & {*targets, *inputs}:
        raise InputError("data.weight takes one column, which is neither a target nor an input.")
    for key, names in (("data.target", targets), ("data.inputs", inputs)):
        if both := [name for name in names if name in dropped]:
            raise InputError(f"'{both[0]}' is in both {key} and data.drop.")
    if not targets:
        taken = dropped + known if settings.lags else dropped + inputs + groups + weights
        given = [
            one for one in map(table.column, table.outputs) if one.name not in taken and _may_be_target(one)
        ]
        targets = [one.name for one in given if len(given) == 1 or not counts_rows(one)] or [
            _default_target(table, taken)
        ]
    elif not settings.lags and (both := [name for name in inputs if name in targets]):
        raise InputError(f"'{both[0]}' is in both data.target and data.inputs: it would predict itself.")
    columns = {column.name: column for column in table.columns}
    others = inputs or [name for name in columns if name not in table.outputs]
    rest = [columns[name] for name in others if name not in (*targets, *dropped, *weights, *known)]
    weight = columns[weights[0]] if weights else None
    return Choice(
        [columns[name] for name in targets],
        rest,
        bool(inputs),
        dropped,
        [columns[name] for name in groups],
        weight,
        [columns[name] for name in known],
        settings.guess,
    )


def holds_remarks(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    return bool(_REMARKS.fullmatch(fold(column.name))) and column.kind(rows) == "text"


def counts_rows(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    offsets = (column.rough_numbers() - np.arange(len(column.codes)))[rows]
    return bool((offsets == offsets[0]).all() and offsets[0] in (0, 1))


def _may_be_target(column: Column) -> bool:
    return column.kind() in ("number", "text") and not holds_remarks(column)


def _default_target(table: Table, taken: list[str]) -> str:
    for column in reversed(table.columns):
        if column.name not in taken and _may_be_target(column):
            return column.name
    raise InputError(
        f"No column of {table.origin.label} is left with rows of values to predict. Set data.target."
    )


def named_columns(table: Table, key: str, value: str | None) -> list[str]:
    """A name, a position from 1, a span of them, an array of a .mat file, or a list of them. A name wins."""
    text = "" if value is None else str(value).strip()
    if found := table.find(text):
        if found.name in table.repeated:
            raise InputError(f"{key}: several columns are named '{found.name}'. Give the position of one.")
        return [found.name]
    listed = text.startswith("[") and text.endswith("]")
    parts = (text[1:-1] if listed else text).split(",")
    names = []
    while any(part.strip() for part in parts):
        # A name may hold commas, so the longest run of parts that is a name comes first.
        most = 1 + max(name.count(",") for name in table.names)
        runs = (count for count in range(most, 1, -1) if _find(table, ",".join(parts[:count])))
        count = next(runs, 1)
        if item := ",".join(parts[:count]).strip():
            names += _item(table, key, item)
        parts = parts[count:]
    return list(dict.fromkeys(names))


def _find(table: Table, item: str) -> Column | None:
    return table.find(item) or table.find(item.strip().strip("'\""))


def _item(table: Table, key: str, item: str) -> list[str]:
    if found := _find(table, item):
        return [found.name]
    if span := re.fullmatch(r"(\d+|end)(?: ?: ?(\d+|end))?", item):
        first, last = (
            len(table.columns) if end == "end" else float(end) for end in (span[1], span[2] or span[1])
        )
        if not 1 <= first <= last <= len(table.columns):
            raise InputError(f"{key}: there is no column {item}; they run from 1 to {len(table.columns)}.")
        return table.names[int(first) - 1 : int(last)]
    try:
        parts = [name for name in table.names if re.fullmatch(rf"{re.escape(item)}\(\d+\)", name)]
        return parts or [table.column(item).name]
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
