"""Which rows of a block are names, which are samples, and which are titles, units and notes."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bptorch.errors import InputError
from bptorch.tables.blocks import name_matches, wide_rows
from bptorch.tables.grid import Grid, Position, is_value
from bptorch.tables.headings import choose_header, continues_names, is_numbered_heading
from bptorch.tables.spellings import DATE, EMPTY, NUMBER, NUMBER_LIKE, TEXT
from bptorch.tables.summaries import summary_rows


@dataclass(frozen=True)
class Layout:
    """Positions of rows in a grid."""

    header: int | None
    samples: np.ndarray
    summaries: np.ndarray
    continued: bool  # whether the names continue in the row below the header


class _Rows:
    """Statistics of each row of a grid, relative to the usual content of each column."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        kinds = _with_dates_as_names(grid.kinds)
        usual = kinds[wide_rows(grid)]
        values = is_value(usual).sum(axis=0)
        words = (usual == TEXT).sum(axis=0)
        self.core = (usual != EMPTY).mean(axis=0) > 0.5
        if not self.core.any():
            self.core = (usual != EMPTY).any(axis=0)
        # Up to two words in a column of values may be its name and its unit.
        self.valued = (values > 0) & (values >= words - 2 * (values + words < 6))
        self.worded = ~self.valued & self.core
        self.filled = (kinds[:, self.core] != EMPTY).sum(axis=1)
        self.values = is_value(kinds[:, self.valued]).sum(axis=1)
        self.words = (kinds[:, self.valued] == TEXT).sum(axis=1)
        self.wide = self.filled >= self.core.sum() / 2
        self.data = self.wide & (self.values > self.words if self.valued.any() else self.filled > 0)
        full_after_first = (kinds[:, 1:][:, self.core[1:]] != EMPTY).all(axis=1)
        self.broad = (self.filled > self.core.sum() / 2) | full_after_first
        self.heading = self.broad & (self.words > self.values)

    def is_sample(self, row: Position) -> bool:
        """Whether an ambiguous row is a sample, perhaps with typos, and not units or a remark."""
        grid = self.grid
        if self.values[row] > 0:
            return True
        words = np.flatnonzero(grid.kinds[row] == TEXT)
        # A category also occurs in other rows. A column name may too, if it is merged into the next row.
        others = np.abs(np.arange(len(self.words)) - row) > (self.words[row] > 1)
        if any((grid.codes[others, c] == grid.codes[row, c]).any() for c in words if self.worded[c]):
            return True
        texts = [grid.text(row, column) for column in words if self.valued[column]]
        if not texts:
            return self.filled[row] > 1 or not len(words)
        return all(NUMBER_LIKE.match(text) and len(text.split()) < 3 for text in texts)


def _with_dates_as_names(kinds: np.ndarray) -> np.ndarray:
    """Several dates or times in one row, each above a column of numbers, count as words."""
    dates = kinds == DATE
    if not dates.any():
        return kinds
    dates &= (dates.sum(axis=0) == 1) & ((kinds == NUMBER).sum(axis=0) > 1)
    return np.where(dates & (dates.sum(axis=1, keepdims=True) > 1), np.int8(TEXT), kinds)


def find_layout(grid: Grid, expected: Collection[str] = (), every_row: bool = False) -> Layout:
    rows = _Rows(grid)
    matches = name_matches(grid, expected).sum(axis=1)
    if found := matches.max() > len(expected) / 2:
        named = int(matches.argmax())
        header: int | None = named
        _, end = _main_stretch(rows, named)
    else:
        start, end = _main_stretch(rows)
        header = _header(rows, start, end)
    if header is None:
        first = start + int(rows.data[start:end].argmax())
        while (
            first > start
            and not grid.after_blank[first]
            and rows.wide[first - 1]
            and rows.is_sample(first - 1)
        ):
            first -= 1
    else:
        first = header + 1
        while first < end and _is_subheading(rows, first, header):
            first += 1
    body = _without_notes(rows, np.arange(first, end), header)
    summary = summary_rows(grid, body, rows.worded, every_row) if len(body) else np.zeros(0, dtype=bool)
    whole = found and matches.max() >= len(expected)
    continued = header is not None and not whole and first > header + 1 and continues_names(grid, header + 1)
    return Layout(header, body[~summary], body[summary], bool(continued))


def _main_stretch(rows: _Rows, header: int | None = None) -> tuple[int, int]:
    """The rows of the largest table. Another starts where a heading follows an empty row."""
    grid = rows.grid
    height = len(rows.data)
    positions = np.arange(height)
    last_blank = np.maximum.accumulate(np.where(grid.after_blank, positions, 0))
    last_data = np.maximum.accumulate(np.where(rows.data, positions, -1))
    starts = np.flatnonzero(rows.heading & (last_blank > last_data) & (last_data >= 0))
    cuts = sorted({0, height, *(int(last_blank[row]) for row in starts if not rows.is_sample(row))})
    stretches = list(pairwise(cuts))
    counts = is_value(grid.kinds).sum(axis=1)
    main = max(stretches, key=lambda stretch: (counts[slice(*stretch)].sum(), stretch))
    if header is not None:
        main = next(stretch for stretch in stretches if stretch[1] > header)
    for other in stretches:
        body = other[0] + np.flatnonzero(counts[slice(*other)])
        if other == main or not len(body):
            continue
        body = body[~summary_rows(grid, body, rows.worded)]
        alike = len(body) > 0 and np.median(counts[body]) >= min(2, np.median(counts[slice(*main)]))
        if alike and (len(body) > 3 or rows.data[body].all()) and (other > main or len(body) > 3):
            first, second = (grid.part(slice(*stretch)).span() for stretch in sorted((main, other)))
            raise InputError(
                "tables_stacked",
                "{table} has one table below another, at {first} and {second}. Choose one, as in "
                "data.range={first}.",
                table=grid.label,
                first=first,
                second=second,
                overrides=[{"data.range": first}, {"data.range": second}],
            )
    return main


def _header(rows: _Rows, start: int, end: int) -> int | None:
    grid = rows.grid
    if not rows.valued.any():  # a table of text only: the first full row is the header
        return start + int(rows.broad[start:end].argmax())
    # Details such as "Exported, 2024-05-01" above the names have a word where the samples have values.
    # Those rows are not samples. A single row of numbers just above the names is not a sample either.
    clean = rows.data & (rows.words == 0) & rows.broad
    clean[:-1] &= ~(
        rows.heading[1:] & (rows.values[1:] == 0) & (clean[:-1].cumsum() == 1) & (rows.core.sum() > 2)
    )
    first = start + int((clean if clean[start:end].any() else rows.data)[start:end].argmax())
    above = [row for row in range(start, first) if rows.broad[row] and rows.words[row] > 0]
    while above[1:] and _is_placeholders(rows, above[0]):
        del above[0]
    headings = [row for row in above if rows.heading[row] and not _is_mistyped(rows, row, above)]
    if headings:
        return choose_header(grid, headings, rows.core)
    # Names may be numbers, such as wavelengths.
    for row in reversed(above):
        words = np.flatnonzero((grid.kinds[row] == TEXT) & rows.valued)
        if rows.filled[row] >= rows.core.sum() - 1 and not any(
            NUMBER_LIKE.match(grid.text(row, c)) for c in words
        ):
            dated = (grid.kinds[row] == DATE).any()
            if not dated and (rows.core.sum() > 2 or grid.kinds[row, -1] != NUMBER):
                return row
    return first if first + 1 < end and is_numbered_heading(grid, first) else None


def _is_placeholders(rows: _Rows, row: int) -> bool:
    """Whether pandas took a title for the header, and named the empty cells beside it."""
    texts = [rows.grid.text(row, column) for column in np.flatnonzero(rows.core)]
    return sum(text.startswith("Unnamed: ") for text in texts) >= max(len(texts) / 2, 1)


def _is_mistyped(rows: _Rows, row: int, above: list[int]) -> bool:
    """Whether a row of mostly words is a first sample with a typo in it."""
    return rows.is_sample(row) and (
        (row > above[0] and rows.values[row] == 0) or rows.core.sum() == 1 == rows.words[row]
    )


def _is_subheading(rows: _Rows, row: int, header: int) -> bool:
    """Whether a row below the names gives units or explains them."""
    codes = rows.grid.codes
    if ((codes[row] == codes[header]) & (rows.grid.kinds[row] == TEXT) & rows.valued).any():
        return True  # a name merged down over both rows
    numbering = rows.grid.numbers(slice(row, row + 9))[:, rows.core]
    if (
        rows.core.sum() > 3
        and (numbering[0] == np.arange(rows.core.sum()) + 1).all()
        and (numbering % 1 > 0).any()
    ):
        return True
    if not is_value(rows.grid.kinds[row + 1 : row + 4]).any() or is_value(rows.grid.kinds[row]).any():
        return False
    no_units = {rows.grid.text(row, column) for column in np.flatnonzero(rows.core)} <= {"", "-", "/", "—"}
    return bool(no_units or (rows.words[row] > 0 and not rows.is_sample(row)))


def _without_notes(rows: _Rows, body: np.ndarray, header: int | None) -> np.ndarray:
    """The body without its section titles, repeats of the header, and notes at the foot."""
    grid = rows.grid
    keep = np.ones(len(body), dtype=bool)
    if header is not None and (grid.codes[header] > 0).any():
        keep &= (grid.codes[body] != grid.codes[header]).any(axis=1) | (rows.words[body] == 0)
    data = body[rows.data[body] & (rows.broad[body] | (rows.values[body] > 0))]
    last = data[-1] if len(data) else body[0] - 1 if len(body) else 0
    foot = body > last
    apart = foot & (np.cumsum(foot & grid.after_blank[body]) > 0)
    lone = (rows.filled[body] <= 1) & (rows.values[body] == 0) & (rows.core.sum() > 1)
    for position in np.flatnonzero(keep & (foot | lone))[-10_000:]:
        row = body[position]
        remark = apart[position] and (rows.words[row] > 0 or not rows.wide[row])
        # Formulas filled down past the last sample leave zeros.
        zeros = not rows.wide[row] and set(grid.numbers(row)[is_value(grid.kinds[row])]) == {0}
        keep[position] = not remark and not zeros and rows.is_sample(row)
    return body[keep]
