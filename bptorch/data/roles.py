"""The table of columns: each one's role, and the reason for it. Every rule about columns writes here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self

from bptorch.messages import Message
from bptorch.tables.column import Column
from bptorch.tables.table import Table


class Role(StrEnum):
    TARGET = "target"
    INPUT = "input"
    KNOWN = "known in advance"
    GROUP = "group"
    WEIGHT = "weight"
    TIME = "time"
    UNUSED = "unused"


class Reason(StrEnum):
    NAMED = "The settings name it."
    LAST_COLUMN = "It is the last column with values."
    GIVEN_APART = "It was given apart from the inputs."
    MEASUREMENT = "It holds measurements."
    START_MODEL = "The model of solver.start has it."
    COMBINED = "It is part of one class, with other columns."
    ONLY_DATE = "It holds dates, and there is no other input."
    DROPPED = "data.drop names it."
    NOT_NAMED = "The settings name other columns."
    EMPTY = "It has no values."
    CONSTANT = "It never changes in the training rows."
    DATES = "It holds dates."
    IDENTIFIER = "It holds IDs, row numbers or free text."
    DESIGN = "It is the bookkeeping of a designed experiment."
    GROUP_LABEL = "It labels groups or repeats."
    ONE_HOT = "It is one-hot with the target, which would be target leakage."
    IDLE_TARGET = "As a target, it never changes or has too few values."
    ORDER = "It puts the rows in the order of time."
    NOT_IN_FORECAST = "A forecast uses it only if data.inputs or data.known names it."


class ColumnRole(NamedTuple):
    name: str
    role: Role
    reason: Reason


@dataclass(frozen=True)
class Roles:
    """Each column's role. The columns of one role are in the order in which they were ``assigned`` it."""

    table: Table
    entries: dict[str, ColumnRole]
    inputs_named: bool  # if so, no rule may leave an input out for its name or its appearance
    named_groups: list[Column]  # the columns of ``data.group``; they may be inputs too
    guesses: bool  # the value of ``data.guess``

    def assigned(self, names: Iterable[str], role: Role, reason: Reason) -> Self:
        new = {name: ColumnRole(name, role, reason) for name in names}
        return replace(
            self, entries={name: old for name, old in self.entries.items() if name not in new} | new
        )

    def names(self, wanted: Role | Reason) -> list[str]:
        return [name for name, entry in self.entries.items() if wanted in (entry.role, entry.reason)]

    def columns(self, role: Role) -> list[Column]:
        by_name = {column.name: column for column in self.table.columns}
        return [by_name[name] for name in self.names(role)]

    @cached_property
    def targets(self) -> list[Column]:
        return self.columns(Role.TARGET)

    @cached_property
    def inputs(self) -> list[Column]:
        return self.columns(Role.INPUT)

    def listed(self) -> list[ColumnRole]:
        """The entries in the order of the table."""
        return [self.entries[name] for name in self.table.names]

    def notes(self) -> list[Message]:
        """A note for each reason that left columns out automatically."""
        notes = []
        for reason, (kind, template, can_be_inputs) in _NOTES.items():
            if names := self.names(reason):
                overrides = [{"data.inputs": self.names(Role.INPUT) + names}] if can_be_inputs else []
                notes.append(Message(kind, template, names=names, overrides=overrides))
        return notes


_NOTES = {
    Reason.EMPTY: ("empty_columns", "Left out columns with no values: {names}.", False),
    Reason.CONSTANT: ("constant_columns", "Left out columns that never change: {names}.", False),
    Reason.DATES: (
        "date_columns",
        "Left out columns of dates: {names}. To use them, list them in data.inputs.",
        True,
    ),
    Reason.IDENTIFIER: (
        "identifier_columns",
        "Left out columns of IDs, row numbers or free text: {names}. To use them, list them in data.inputs.",
        True,
    ),
    Reason.DESIGN: (
        "design_columns",
        "Left out as a design's bookkeeping: {names}. To use them, list them in data.inputs.",
        True,
    ),
    Reason.GROUP_LABEL: (
        "group_columns",
        "Left out as labels of groups or repeats: {names}. To use them, list them in data.inputs.",
        True,
    ),
    Reason.ONE_HOT: (
        "one_hot_leakage",
        "Left out as target leakage, being one-hot with the target: {names}.",
        False,
    ),
    Reason.IDLE_TARGET: (
        "idle_targets",
        "Set aside targets that never change or have too few values: {names}.",
        False,
    ),
    Reason.NOT_IN_FORECAST: (
        "unused_in_forecast",
        "Other columns are used only if data.inputs or data.known names them: {names}.",
        True,
    ),
}
