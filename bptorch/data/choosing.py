"""The columns that ``data.target``, ``data.inputs`` and ``data.drop`` name."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.column_names import REMARKS_NAME
from bptorch.data.origins import are_citations
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.settings import NO_GROUP, RELATED_GROUPS, DataSettings
from bptorch.errors import InputError
from bptorch.names import fold
from bptorch.tables.column import Column
from bptorch.tables.spellings import QUOTES
from bptorch.tables.table import Table

_CITED_ROWS = 2_000


def choose_columns(table: Table, settings: DataSettings) -> Roles:
    """The roles that the settings give. Any other column is an input, until a later rule leaves it out."""
    target_table = table
    if settings.targets_apart:  # the positions in data.target refer to the table of targets
        target_table = replace(
            table, columns=[column for column in table.columns if column.name in table.outputs]
        )
    targets = named_columns(target_table, "data.target", settings.target)
    target_reason = Reason.NAMED
    inputs = named_columns(table, "data.inputs", settings.inputs)
    dropped = named_columns(table, "data.drop", settings.drop)
    ungrouped = settings.group_word in (NO_GROUP, RELATED_GROUPS)
    groups = [] if ungrouped else named_columns(table, "data.group", settings.group)
    weights = named_columns(table, "data.weight", settings.weight)
    known = named_columns(table, "data.known", settings.known)
    if both := [name for name in known if name in (*targets, *dropped)]:
        raise InputError(
            "known_is_target",
            "'{name}' is in data.known, so it cannot be a target or be dropped.",
            name=both[0],
        )
    if len(weights) > 1 or set(weights) & {*targets, *inputs}:
        raise InputError(
            "weight_has_other_role", "data.weight takes one column, which is neither a target nor an input."
        )
    for key, names in (("data.target", targets), ("data.inputs", inputs)):
        if both := [name for name in names if name in dropped]:
            raise InputError(
                "named_and_dropped", "'{name}' is in both {key} and data.drop.", name=both[0], key=key
            )
    if not targets:
        taken = dropped + known if settings.lags else dropped + inputs + groups + weights
        given = [
            column
            for column in map(table.column, table.outputs)
            if column.name not in taken and _may_be_target(column)
        ]
        targets = [column.name for column in given if len(given) == 1 or not counts_rows(column)]
        target_reason = Reason.GIVEN_APART if targets else Reason.LAST_COLUMN
        targets = targets or [_default_target(table, taken)]
    elif not settings.lags and (both := [name for name in inputs if name in targets]):
        raise InputError(
            "target_is_input",
            "'{name}' is in both data.target and data.inputs: it would predict itself.",
            name=both[0],
        )
    return (
        Roles(table, {}, bool(inputs), list(map(table.column, groups)), settings.guess)
        .assigned(table.names, Role.UNUSED, Reason.NOT_NAMED)
        .assigned(groups, Role.GROUP, Reason.NAMED)
        .assigned(
            inputs or [name for name in table.names if name not in table.outputs],
            Role.INPUT,
            Reason.NAMED if inputs else Reason.MEASUREMENT,
        )
        .assigned(dropped, Role.UNUSED, Reason.DROPPED)
        .assigned(weights, Role.WEIGHT, Reason.NAMED)
        .assigned(known, Role.KNOWN, Reason.NAMED)
        .assigned(targets, Role.TARGET, target_reason)
    )


def holds_remarks(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    return bool(REMARKS_NAME.fullmatch(fold(column.name))) and column.kind(rows) == "text"


def counts_rows(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    offsets = (column.rough_numbers() - np.arange(len(column.codes)))[rows]
    return bool((offsets == offsets[0]).all() and offsets[0] in (0, 1))


def _may_be_target(column: Column) -> bool:
    if column.kind() == "text" and are_citations(
        pd.Series(column.words()[:_CITED_ROWS]).dropna().drop_duplicates().astype(str)
    ):
        return False
    return column.kind() in ("number", "text") and not holds_remarks(column)


def _default_target(table: Table, taken: list[str]) -> str:
    for column in reversed(table.columns):
        if column.name not in taken and _may_be_target(column):
            return column.name
    raise InputError(
        "no_target",
        "No column of {table} is left with rows of values to predict. Set data.target.",
        table=table.origin.label,
    )


def named_columns(table: Table, key: str, value: str | None) -> list[str]:
    """The names of the columns that a setting selects.

    ``value`` is a name, a position from 1, a span of positions, an array of a .mat file, or a list of
    these. If it can be read both as a name and in another way, it is a name.
    """
    text = "" if value is None else str(value).strip()
    if found := table.find(text):
        if found.name in table.repeated:
            raise InputError(
                "name_repeated",
                "{key}: several columns are named '{column}'. Give the position of one.",
                key=key,
                column=found.name,
            )
        return [found.name]
    listed = text.startswith(("[", "［", "【")) and text.endswith(("]", "］", "】"))
    parts = re.split("[,，]", text[1:-1] if listed else text)
    names = []
    most = 1 + max(fold(name).count(",") for name in table.names)
    while any(part.strip() for part in parts):
        # A name may contain commas, so try the longest run of parts first.
        runs = (count for count in range(most, 1, -1) if _find(table, ",".join(parts[:count])))
        count = next(runs, 1)
        if item := ",".join(parts[:count]).strip():
            names += _item(table, key, item)
        parts = parts[count:]
    return list(dict.fromkeys(names))


def _find(table: Table, item: str) -> Column | None:
    return table.find(item) or table.find(item.strip().strip(QUOTES))


def _item(table: Table, key: str, item: str) -> list[str]:
    if found := _find(table, item):
        return [found.name]
    if span := re.fullmatch(r"(\d+|end)(?: ?: ?(\d+|end))?", item):
        first, last = (
            len(table.columns) if end == "end" else float(end) for end in (span[1], span[2] or span[1])
        )
        if not 1 <= first <= last <= len(table.columns):
            raise InputError(
                "no_such_position",
                "{key}: there is no column {item}; they run from 1 to {column_count}.",
                key=key,
                item=item,
                column_count=len(table.columns),
            )
        return table.names[int(first) - 1 : int(last)]
    try:
        parts = [name for name in table.names if re.fullmatch(rf"{re.escape(item)}\(\d+\)", name)]
        return parts or [table.column(item).name]
    except InputError as error:
        cause = error.message
        raise InputError(cause.kind, "{key}: " + cause.template, key=key, **cause.values) from None
