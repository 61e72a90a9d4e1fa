"""The table of a run, and the table of its test rows if they are separate."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.bundled import bundled_table
from bptorch.data.labels import respelt, spelling_notes, spellings_of
from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.names import name_key
from bptorch.tables.arrays import listed
from bptorch.tables.column import Column
from bptorch.tables.limits import CATEGORIES
from bptorch.tables.reading import read_table
from bptorch.tables.table import Table
from bptorch.tables.units import in_unit


@dataclass(frozen=True)
class Sources:
    """Tables whose rows follow one another. The first holds the training rows and names the columns."""

    name: str
    tables: list[Table]

    @property
    def main(self) -> Table:
        return self.tables[0]

    @property
    def notes(self) -> list[Message]:
        return [note for table in self.tables for note in table.notes]

    @property
    def row_numbers(self) -> np.ndarray:
        return np.concatenate([table.origin.rows for table in self.tables])

    def parts(self, column: Column) -> list[Column]:
        return [column, *(table.column(column.name) for table in self.tables[1:])]

    def numbers(self, column: Column, dates: bool = False) -> np.ndarray:
        """The column as floats, all in the first table's unit. With ``dates``, dates are read as days."""
        first, *others = (part.measurements() if dates else part.numbers() for part in self.parts(column))
        if not others or np.isnan(first).all():  # not copied, which halves the memory of a large table
            return np.concatenate([first, *others]) if others else first
        span = np.nanmin(first), np.nanmax(first)
        return np.concatenate(
            [first, *(in_unit(part, column.unit(), *span) for part in self.parts(column)[1:])]
        )

    def categories(
        self, column: Column, rows: np.ndarray, target: pd.DataFrame | None, policy: str
    ) -> tuple[np.ndarray, list[Message]]:
        """Each cell's category, and notes.

        The training ``rows`` decide the categories. ``target`` holds the targets of those rows.
        """
        spellings = spellings_of(column.words_of(rows), target, policy)
        words = np.concatenate([part.words(spellings) for part in self.parts(column)])
        notes = spelling_notes(column.name, spellings)
        if "NA" in spellings:
            template = (
                "In '{name}', NA is a category like the others. If it means missing, empty those cells."
            )
            notes.append(Message("na_is_category", template, name=column.name))
        return respelt(pd.Series(words, dtype=object), spellings), notes

    def values(
        self, column: Column, rows: np.ndarray, target: pd.DataFrame | None, policy: str
    ) -> tuple[np.ndarray, list[Message]]:
        """An input's floats or ``categories``."""
        if column.kind(rows) != "text":
            return self.numbers(column, dates=True), []
        values, notes = self.categories(column, rows, target, policy)
        CATEGORIES.check(
            pd.Series(values[rows]).nunique(), f"Column '{column.name}'", "Leave it out with data.drop."
        )
        return values, notes

    def cells(self) -> pd.DataFrame:
        frames = [self.main.cells()]
        for table in self.tables[1:]:
            main_names = {found.name: name for name in self.main.names if (found := table.find(name))}
            frames.append(table.cells()[list(main_names)].rename(columns=main_names))
        return pd.concat(frames) if len(frames) > 1 else frames[0]


def read_sources(settings: DataSettings, frame: pd.DataFrame | None = None) -> Sources:
    read = partial(read_table, samples=settings.samples, encoding=settings.encoding)
    if frame is not None:
        name = "data frame"
        table = Table.of(frame, "the data frame")
    elif settings.path is None:
        name = settings.name
        table = bundled_table(settings.name)
    else:
        held_back = None if settings.test_path else settings.test_sheet
        held_back = held_back or (None if settings.target_path else settings.target_sheet)
        named = {
            "inputs": listed(settings.inputs) + listed(settings.known),
            "targets": [] if settings.targets_apart else listed(settings.target),
        }
        name = Path(settings.path).name
        table = read(settings.path, settings.sheet, settings.range, other_sheet=held_back, **named)
    if settings.targets_apart:
        targets = read(settings.target_path or settings.path or "", settings.target_sheet)
        if len(table) != len(targets):
            raise _counts_differ(table, targets, settings)
        table = _beside(table, targets)
    if not (settings.test_path or settings.test_sheet is not None or settings.test_range):
        return Sources(name, [table])
    test_path = settings.test_path or settings.path or ""
    sheet = settings.test_sheet or (None if settings.test_path else settings.sheet)
    test = read(test_path, sheet, settings.test_range, expected=table.names).supplying(table.names)
    same_file = settings.path and Path(test_path).expanduser().samefile(Path(settings.path).expanduser())
    if same_file and test.origin.label == table.origin.label and _overlap(table, test):
        raise InputError(
            "test_rows_overlap",
            "The test rows and the training rows are both {table}, and overlap.",
            table=table.origin.label,
        )
    if not (test.has_header and table.has_header):
        if len(test.columns) != len(table.columns):
            raise InputError(
                "test_columns_differ",
                "{table} has {columns:#column} and {other_table} has {column_count}, and there are "
                "no names to match them by.",
                table=test.origin.label,
                columns=len(test.columns),
                other_table=table.origin.label,
                column_count=len(table.columns),
            )
        places = [[name.partition("(")[2] for name in source.names] for source in (table, test)]
        if places[0] != places[1] and sorted(places[0]) == sorted(places[1]):
            raise InputError(
                "test_arrays_order",
                "Give the test arrays in the order of the columns: {names}.",
                names=list(table.names),
            )
        test = test if test.names == table.names else test.renamed(table.names)
    return Sources(name, [table, test])


def _overlap(table: Table, other: Table) -> bool:
    """Whether two tables of one sheet share rows, and not just their numbers."""
    _, first, second = np.intersect1d(table.origin.rows, other.origin.rows, return_indices=True)
    columns, other_columns = (
        {tuple(column.texts()[rows]) for column in source.columns}
        for source, rows in ((table, first), (other, second))
    )
    return len(first) > 0 and len(columns & other_columns) > min(len(columns), len(other_columns)) / 2


def _same_ids(table: Table, column: Column) -> Column | None:
    """The table's column that has the same unique labels or whole numbers as ``column``, under any name."""

    def ids(candidate: Column) -> set[str]:
        return set() if (candidate.rough_numbers() % 1 > 0).any() else set(candidate.texts())

    wanted = ids(column)
    if len(wanted) != len(table):
        return None
    return next((candidate for candidate in table.columns if ids(candidate) == wanted), None)


def _counts_differ(table: Table, targets: Table, settings: DataSettings) -> InputError:
    """The error names a value of ``data.samples`` only if the counts agree with it."""
    counts: dict[str, Any] = {"label": table.origin.label, "samples": len(table)}
    counts |= {"other_label": targets.origin.label, "target_count": len(targets)}
    for way in ("rows", "columns") if settings.samples == "auto" and settings.path else ():
        with suppress(InputError):
            read_sources(replace(settings, samples=way))
            return InputError(
                "target_count_differs",
                "{label} was read as {samples:#sample} and {other_label} as {target_count:,}. They agree "
                "with data.samples={way}.",
                way=way,
                overrides=[{"data.samples": way}],
                **counts,
            )
    return InputError(
        "target_count_differs",
        "{label} has {samples:#sample} and {other_label} has {target_count:,}. Give each sample a target, "
        "or NA for none.",
        **counts,
    )


def _beside(table: Table, targets: Table) -> Table:
    """The two tables joined row by row. A column that both have, such as an ID, must agree."""
    labels = table.origin.label, targets.origin.label
    steps = [np.diff(source.origin.rows) for source in (table, targets)]
    if all((step > 1).any() for step in steps) and (steps[0] != steps[1]).any():
        raise InputError(
            "empty_rows_differ",
            "{label} and {other_label} have empty rows in different places. Make them match.",
            label=labels[0],
            other_label=labels[1],
        )
    added = []
    own = {name_key(column.name): column for column in table.columns}
    for place, column in enumerate(targets.columns, start=1):
        if not (shared := (column.named and own.get(name_key(column.name))) or _same_ids(table, column)):
            added.append(column if column.named else replace(column, name=f"target {place}"))
        elif (differs := shared.texts() != column.texts()).any():
            raise column.fault(
                int(differs.argmax()),
                "order_differs",
                "{place}: {cell} differs from {label}. Put both in one order.",
                label=labels[0],
            )
    if not added:
        raise InputError(
            "no_target_column",
            "{label} has no column that {other_label} lacks, so it holds no targets.",
            label=labels[1],
            other_label=labels[0],
        )
    notes = [*table.notes, *targets.notes]
    return replace(
        table, columns=table.columns + added, notes=notes, outputs=[column.name for column in added]
    )
