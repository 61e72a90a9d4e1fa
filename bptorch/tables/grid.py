"""A sheet's cells as arrays, before anything is known about the table in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.tables.limits import CELLS
from bptorch.tables.spellings import DATE, EMPTY, NUMBER, TEXT, Spellings
from bptorch.tables.writing import unguarded

Position = int | np.integer

_RANGE = re.compile(r"([A-Z]{1,3})(\d{0,9}):([A-Z]{1,3})(\d{0,9})")
_INVISIBLE = "\x00\x1a\ufeff\u200b\u200e\u200f"


def column_letters(number: int) -> str:
    """A for 1, AA for 27."""
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number > 0 else ""


def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def is_value(kinds: np.ndarray) -> np.ndarray:
    return (kinds == NUMBER) | (kinds == DATE)


@dataclass(frozen=True)
class Grid:
    """A cell is a stored number or a text, so a large table of numbers needs no object for each cell.

    Empty rows are not kept: they appear as gaps in ``rows``.
    """

    label: str  # the file and the sheet, for messages
    stored: np.ndarray  # (rows, columns) floats; NaN where the cell is text or empty
    codes: np.ndarray  # (rows, columns) positions in ``spellings``
    spellings: Spellings
    rows: np.ndarray  # each row's and each column's number on the sheet, from 1
    columns: np.ndarray
    delimiter: str | None = None  # a workbook has none
    transposed: bool = False

    @cached_property
    def kinds(self) -> np.ndarray:
        kinds = self.spellings.kinds[self.codes]
        kinds[~np.isnan(self.stored)] = NUMBER
        if len(self.spellings.unit_names) > 1:
            # "400nm" is a number if other cells of its column have that unit. Otherwise it is a name.
            for column in range(kinds.shape[1]):
                units = self.spellings.units[self.codes[:, column]]
                kinds[(units > 0) & (np.bincount(units)[units] == 1), column] = TEXT
        return kinds

    @cached_property
    def after_blank(self) -> np.ndarray:
        """Which rows follow an empty one."""
        return np.diff(self.rows, prepend=self.rows[:1]) > 1

    def text(self, row: Position, column: Position) -> str:
        value = self.stored[row, column]
        return str(self.spellings.texts[self.codes[row, column]]) if np.isnan(value) else number_text(value)

    def numbers(self, where: Any) -> np.ndarray:
        """The cells at an array index, parsed roughly as numbers. This is enough to detect the layout."""
        codes = self.codes[where]
        stored = self.stored[where]
        comma = self.spellings.decimal_mark(codes[codes > 0]) == ","
        values = np.where(codes > 0, (self.spellings.comma if comma else self.spellings.point)[codes], stored)
        return np.where(np.abs(values) < 1e290, values, np.nan)

    def address(self, row: Position, column: Position) -> str:
        down, across = int(self.rows[row]), int(self.columns[column])
        return f"{column_letters(down)}{across}" if self.transposed else f"{column_letters(across)}{down}"

    def span(self) -> str:
        return f"{self.address(0, 0)}:{self.address(-1, -1)}"

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> Self:
        """These rows and columns, without any row that is empty in these columns."""
        stored = self.stored[rows][:, columns]
        codes = self.codes[rows][:, columns]
        numbers = self.rows[rows]
        used = ((codes > 0) | ~np.isnan(stored)).any(axis=1)
        if not used.all():
            stored = stored[used]
            codes = codes[used]
            numbers = numbers[used]
        return replace(self, stored=stored, codes=codes, rows=numbers, columns=self.columns[columns])

    def within(self, cells: str) -> Self:
        """The part in a range such as B4:G129, or B:G."""
        match = _RANGE.fullmatch(re.sub(r"[$\s]", "", cells).upper().replace("：", ":"))
        if not match:
            raise InputError(
                "not_a_range", "data.range={cells} is not a range of cells such as B4:G129.", cells=cells
            )
        left, right = sorted((column_number(match[1]), column_number(match[3])))
        top, bottom = sorted((int(match[2] or 1), int(match[4] or 2**62)))
        part = self.part(
            slice(*np.searchsorted(self.rows, [top, bottom + 1])),
            slice(*np.searchsorted(self.columns, [left, right + 1])),
        )
        if not (part.kinds != EMPTY).any():
            raise InputError(
                "empty_range", "data.range={cells} holds no rows of {table}.", cells=cells, table=self.label
            )
        return part

    def turned(self) -> Self:
        return replace(
            self,
            stored=self.stored.T,
            codes=self.codes.T,
            rows=self.columns,
            columns=self.rows,
            transposed=True,
        ).part()


class GridBuilder:
    """Collects a sheet a batch of rows at a time, from the top."""

    def __init__(self, label: str, delimiter: str | None = None) -> None:
        self.label = label
        self.delimiter = delimiter
        self.height = 0  # rows seen, empty ones included
        self._positions = {"": 0}  # of each distinct text
        self._stored = np.empty((0, 0))
        self._codes = np.empty((0, 0), np.int32)
        self._rows = [np.empty(0, np.int64)]

    def add_rows(self, rows: Sequence[Sequence[Any]]) -> None:
        """Rows of any lengths, whose cells are texts or a workbook's values."""
        used = [i for i, row in enumerate(rows) if row.count("") < len(row)]
        stored, codes = self._allocate(len(used), max((len(rows[i]) for i in used), default=0))
        for position, i in enumerate(used):
            row = rows[i]
            if self.delimiter is None:
                stored[position, : len(row)] = [cell if _is_number(cell) else np.nan for cell in row]
                row = ["" if _is_number(cell) else as_text(cell) for cell in row]
            codes[position, : len(row)] = [self._code(cell) if cell else 0 for cell in row]
        self._rows.append(self.height + 1 + np.array(used, dtype=np.int64))
        self.height += len(rows)

    def add_frame(self, frame: pd.DataFrame) -> None:
        """Rows whose columns are already floats or texts."""
        stored, codes = self._allocate(*frame.shape)
        for position, (_, column) in enumerate(frame.items()):
            if column.dtype.kind in "fi":
                stored[:, position] = column
            else:
                local, texts = pd.factorize(column)
                codes[:, position] = np.array([*(self._code(str(text)) for text in texts.tolist()), 0])[local]
        self._rows.append(self.height + 1 + np.arange(len(frame)))
        self.height += len(frame)

    def grid(self, first_column: int = 1) -> Grid:
        """The sheet. No rows may be added after this."""
        texts = list(self._positions)
        self._positions.clear()
        spellings = Spellings.of(texts)
        rows = np.concatenate(self._rows)
        columns = first_column + np.arange(self._stored.shape[1])
        return Grid(self.label, self._stored, self._codes, spellings, rows, columns, self.delimiter).part()

    def _allocate(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Add space for more rows. Returns views of it that are valid until the next call."""
        start, old_width = self._stored.shape
        shape = start + height, max(width, old_width)
        CELLS.check(shape[0] * shape[1], self.label)
        if width > old_width:
            stored = np.full((start, width), np.nan)
            codes = np.zeros((start, width), np.int32)
            stored[:, :old_width] = self._stored
            codes[:, :old_width] = self._codes
            self._stored = stored
            self._codes = codes
        # Resizing in place avoids a second copy of a large table.
        self._stored.resize(shape, refcheck=False)
        self._codes.resize(shape, refcheck=False)
        self._stored[start:] = np.nan
        return self._stored[start:], self._codes[start:]

    def _code(self, text: str) -> int:
        text = text.strip().strip(_INVISIBLE).strip()
        text = text if self.delimiter is None else unguarded(text)
        return self._positions.setdefault(text, len(self._positions))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) or type(cell) is int


def as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds() / 3600!r} h"
    return str(cell)
