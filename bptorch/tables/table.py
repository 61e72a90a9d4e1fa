"""A table with named columns, cut out of a grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError, suggestion
from bptorch.messages import Message
from bptorch.names import headings_for, name_key, name_pairs
from bptorch.tables.blocks import Hints, main_block, runs_across, turned
from bptorch.tables.column import Column, Origin
from bptorch.tables.grid import Grid, is_value
from bptorch.tables.headings import given_names
from bptorch.tables.layout import Layout, find_layout
from bptorch.tables.limits import COLUMNS
from bptorch.tables.spellings import EMPTY, NUMBER, TEXT


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    origin: Origin
    notes: list[Message]
    repeated: frozenset[str] = frozenset()  # names that the sheet gives to several columns
    outputs: Sequence[str] = ()  # the columns that came from the targets' own file or array
    expected: Sequence[str] = ()  # see ``supplying``

    @classmethod
    def of(cls, frame: pd.DataFrame, label: str) -> Self:
        """A data frame, with its rows numbered from 1."""
        frame = frame.set_axis(np.arange(1, len(frame) + 1)).set_axis(distinct_names(map(str, frame)), axis=1)
        if frame.empty:
            raise InputError("no_values", "There are no values in {table}.", table=label)
        columns = [Column.of(cells, label) for _, cells in frame.items()]
        return cls(columns, columns[0].origin, [_read_note(len(frame), len(columns), label)])

    def __len__(self) -> int:
        return len(self.origin.rows)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_header(self) -> bool:
        return any(column.named for column in self.columns)

    @cached_property
    def _supplied(self) -> dict[str, list[int]]:
        return dict(zip(self.expected, headings_for(list(self.expected), self.names), strict=True))

    def supplying(self, names: Iterable[str]) -> Self:
        """The table as a source of these columns. A heading that lacks its unit gets it, with a note."""
        table = replace(self, expected=list(dict.fromkeys(names)))
        columns = list(self.columns)
        taken = []
        for name, positions in table._supplied.items():
            if len(positions) == 1 and name_key((column := columns[positions[0]]).name) != name_key(name):
                taken.append(f"'{column.name}' as '{name}'")
                columns[positions[0]] = replace(column, name=name)
        note = Message("units_assumed", "Read the column {taken}.", taken=taken)
        return replace(table, columns=columns, notes=[*self.notes, note]) if taken else table

    def find(self, name: str) -> Column | None:
        """The column that a typed name means, or that supplies an ``expected`` one."""
        if name in self._supplied:
            positions = self._supplied[name]
        elif name in self.names:  # the closest match, found quickly
            positions = [self.names.index(name)]
        else:
            positions = [position for _, position in name_pairs([name], self.names)]
        found = [self.columns[position] for position in positions]
        if len(found) > 1:
            raise InputError(
                "column_ambiguous",
                "'{name}' could be any of these columns: {names}.",
                name=name,
                names=[column.name for column in found],
            )
        return found[0] if found else None

    def column(self, name: str) -> Column:
        if (found := self.find(name)) is None:
            raise InputError(
                "no_such_column",
                "{table} has no column '{name}'.{suggestion} Its columns are: {names:60}.",
                table=self.origin.label,
                name=name,
                suggestion=suggestion(name, self.names),
                names=list(self.names),
            )
        return found

    def renamed(self, names: Sequence[str]) -> Self:
        columns = [replace(column, name=name) for column, name in zip(self.columns, names, strict=True)]
        note = Message(
            "columns_in_order",
            "The columns of {table} were taken to be, in order: {names}.",
            table=self.origin.label,
            names=list(names),
        )
        return replace(self, columns=columns, notes=[*self.notes, note])

    def without(self, rows: np.ndarray) -> Self:
        """The table without the rows at which the mask ``rows`` is true."""
        columns = [
            replace(
                column,
                stored=column.stored[~rows],
                codes=column.codes[~rows],
                origin=replace(column.origin, rows=column.origin.rows[~rows]),
            )
            for column in self.columns
        ]
        return replace(self, columns=columns, origin=columns[0].origin)

    def cells(self) -> pd.DataFrame:
        """The cells as given, indexed by row number."""
        frame = pd.DataFrame({column.name: column.shown() for column in self.columns}, copy=False)
        return frame.set_axis(self.origin.rows)


def find_table(grid: Grid, cells: str | None, hints: Hints) -> Table:
    """The table in a grid, or in a range of it."""
    if not grid.rows.size:
        raise InputError("empty_table", "{table} is empty: it has no rows.", table=grid.label)
    grid, notes = (grid.within(cells), []) if cells else main_block(grid, hints)
    if runs_across(grid, hints):
        grid = turned(grid, not cells)
        notes.append(
            Message(
                "samples_in_columns",
                "Each column was read as one sample, since the table runs across the sheet.",
            )
        )
    COLUMNS.check((grid.kinds != EMPTY).any(axis=0).sum(), grid.label)
    layout = find_layout(grid, hints.expected, hints.every_row)
    if not len(layout.samples):
        raise InputError(
            "only_header", "{table} has no rows of data below its column names.", table=grid.label
        )
    given = given_names(grid, layout.header, layout.continued)
    kept, beside = _kept_columns(grid, layout, given)
    names = distinct_names([given[column] or f"column {place}" for place, column in enumerate(kept, 1)])
    samples = layout.samples
    # A slice keeps the columns as views, which matters in a large table.
    rows = slice(samples[0], samples[-1] + 1) if samples[-1] - samples[0] < len(samples) else samples
    codes = grid.codes[rows]
    mark = grid.spellings.decimal_mark(codes[codes > 0])
    origin = Origin(grid.label, grid.rows[rows], grid.spellings, mark, grid.delimiter, grid.transposed)
    columns = [
        Column(name, grid.stored[rows, column], codes[:, column], origin, bool(given[column]))
        for name, column in zip(names, kept, strict=True)
    ]
    repeated = {
        given[column]: name
        for name, column in zip(names, kept, strict=True)
        if given[column] not in ("", name)
    }
    notes += beside + _layout_notes(grid, layout)
    if repeated:
        notes.append(
            Message(
                "names_repeat",
                "Columns that repeat a name were numbered: {values}.",
                values=list(repeated.values()),
            )
        )
    return Table(
        columns, origin, [_read_note(len(samples), len(columns), grid.label), *notes], frozenset(repeated)
    )


def _read_note(rows: int, columns: int, label: str) -> Message:
    return Message(
        "table_read",
        "Read {rows:#row} of {columns:#column} from {table}.",
        rows=rows,
        columns=columns,
        table=label,
    )


def _kept_columns(grid: Grid, layout: Layout, given: list[str]) -> tuple[list[int], list[Message]]:
    """The columns with a name or with values, and a note on the others."""
    filled = grid.kinds[layout.samples] != EMPTY
    fill_fractions = filled.mean(axis=0)
    if grid.delimiter and not grid.transposed:
        used = np.flatnonzero(
            [bool(name) for name in given] if any(given) else fill_fractions >= fill_fractions.max() / 2
        )
        _check_aligned(grid, layout.samples, int(used[-1]) + 1)
    numeric = (grid.kinds[layout.samples] == NUMBER).any(axis=0) & (layout.header is None)
    kept = [
        column
        for column, name in enumerate(given)
        if name or fill_fractions[column] >= 0.5 or numeric[column]
    ]
    stray = [column for column in np.flatnonzero(fill_fractions) if column not in kept]
    if not kept:
        raise InputError(
            "no_table", "No table was found in {table}. Point to its rows with data.range.", table=grid.label
        )
    cells = [grid.address(layout.samples[filled[:, column].argmax()], column) for column in stray]
    note = Message(
        "stray_columns", "Left out, having no name and few values: the columns of {cells}.", cells=list(cells)
    )
    return kept, [note] if stray else []


def _check_aligned(grid: Grid, samples: np.ndarray, width: int) -> None:
    """Refuse a row of a text file whose cells have shifted into other columns."""
    kinds = grid.kinds[samples]
    longer = (kinds[:, width:] != EMPTY).any(axis=1)
    # A few words after a column of numbers are remarks: a shift would have pushed a number there.
    remarks = longer.mean() < 0.5 and (kinds[:, width - 1] != TEXT).all()
    if remarks and grid.delimiter != " ":
        longer = is_value(kinds[:, width:]).any(axis=1)
    if longer.any():
        raise InputError(
            "row_too_long",
            "Row {rows} of {table} has more cells than the table has column names. Name every "
            "column, put quotes around a cell that holds the delimiter, or give data.range.",
            rows=grid.rows[samples[longer.argmax()]],
            table=grid.label,
        )
    if grid.delimiter == " " and (shorter := (kinds[:, :width] == EMPTY).any(axis=1)).any():
        raise InputError(
            "row_too_short",
            "Row {rows} of {table} has fewer than {width} cells, and spaces cannot show which is "
            "missing. Write NA for a missing value, and put two spaces between names that hold a "
            "space.",
            rows=grid.rows[samples[shorter.argmax()]],
            table=grid.label,
            width=width,
        )


def distinct_names(given: Iterable[str]) -> list[str]:
    names = list(given)
    taken = set(names)
    distinct = {}
    for name in names:
        new = name
        number = 1
        while new in distinct or (number > 1 and new in taken):
            number += 1
            new = f"{name} ({number})"
        distinct[new] = True
    return list(distinct)


def _layout_notes(grid: Grid, layout: Layout) -> list[Message]:
    other = np.ones(len(grid.rows), dtype=bool)
    other[layout.samples] = other[layout.summaries] = False
    notes = []
    if layout.header is None:
        notes.append(Message("no_header", "There are no column names, so the columns are numbered from 1."))
    else:
        other[layout.header : layout.header + 1 + layout.continued] = False
    if grid.transposed:
        titles = "Left out as titles, units or notes: column {places:5}."
        summaries = "Left out as summaries: column {places:5}."
    else:
        titles = "Left out as titles, units or notes: row {places:5}."
        summaries = "Left out as summaries: row {places:5}."
    for kind, template, rows in (
        ("titles_left_out", titles, np.flatnonzero(other)),
        ("summaries_left_out", summaries, layout.summaries),
    ):
        if len(rows):
            firsts = (grid.kinds[rows] != EMPTY).argmax(axis=1)
            places = [f"{grid.rows[r]} ('{grid.text(r, c)[:24]}')" for r, c in zip(rows, firsts, strict=True)]
            notes.append(Message(kind, template, places=places))
    if blanks := grid.after_blank[layout.samples[1:]].sum():
        notes.append(
            Message("empty_rows", "Skipped empty rows at {places:#place} inside the table.", places=blanks)
        )
    return notes
