"""Which columns of a sheet hold the table, and whether its samples are rows or columns."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.names import short_key
from bptorch.tables.grid import Grid, is_value
from bptorch.tables.headings import is_numbered_heading
from bptorch.tables.spellings import EMPTY, GAP, TEXT

_SEARCHED = 200  # rows and columns in which names are looked for
_FEWEST_SPECTRA = 8


class Hints(NamedTuple):
    """What is known of a table before it is read."""

    expected: Collection[str] = ()  # the names that a model, or the training table, will look for
    inputs: Collection[str] = ()  # the names that the user gave
    targets: Collection[str] = ()
    samples: str = "auto"  # or "rows", "columns"
    encoding: str = "auto"
    every_row: bool = False  # keep rows that might be summaries, and drop only the certain ones
    other_sheet: str | None = None  # a sheet that is never chosen by default


def wide_rows(grid: Grid) -> np.ndarray:
    """A mask without titles and notes: the rows at least half as full as the row of the median cell."""
    widths = (grid.kinds != EMPTY).sum(axis=1)
    cells = np.cumsum(np.bincount(widths, weights=widths))
    typical = int(np.searchsorted(cells, cells[-1] / 2, side="right"))
    return widths >= max(typical / 2, min(typical, 2))


def main_block(grid: Grid, hints: Hints) -> tuple[Grid, list[Message]]:
    """The run of adjacent columns that holds the table, and notes on any cells beside it."""
    filled = grid.kinds != EMPTY
    heights = filled[wide_rows(grid)].sum(axis=0)
    edges = np.flatnonzero(np.diff(heights > 0, prepend=False, append=False))
    runs = [slice(start, end) for start, end in edges.reshape(-1, 2)]
    heights = filled.sum(axis=0)
    main = max(runs, key=lambda run: heights[run].sum())
    names = set(map(short_key, hints.expected or [*hints.inputs, *hints.targets]))
    holding = [
        run for run in runs if names and len(runs) > 1 and names <= _names_in(grid.part(columns=run), names)
    ]
    # With only the target named, a smaller block may be the outputs beside their inputs.
    settled = len(holding) == 1 and bool(hints.expected or hints.inputs or holding == [main])
    block = grid.part(columns=(main := holding[0] if settled else main))
    for run in [] if settled else runs:
        tall = heights[run].max() >= max(2, heights[main].max() / 2)
        if run != main and tall and (is_value(grid.kinds[:, run]).any() or heights[run].max() > 10):
            first, second = (
                grid.part(columns=columns).span() for columns in sorted((main, run), key=lambda r: r.start)
            )
            whole = grid.part(columns=slice(runs[0].start, runs[-1].stop)).span()
            raise InputError(
                "tables_side_by_side",
                "{table} has tables side by side, at {first} and {second}. Choose one with "
                "data.range={first}, or join them with data.range={whole}.",
                table=grid.label,
                first=first,
                second=second,
                whole=whole,
                overrides=[{"data.range": first}, {"data.range": second}, {"data.range": whole}],
            )
    filled[:, main] = False
    if not filled.any():
        return block, []
    row, column = np.unravel_index(filled.argmax(), filled.shape)
    cell = grid.address(row, column)
    if filled.sum() > 1:
        return block, [
            Message(
                "cells_beside_table",
                "Left out beside the table: cell {cell} and {others} more.",
                cell=cell,
                others=filled.sum() - 1,
            )
        ]
    return block, [Message("cell_beside_table", "Left out beside the table: cell {cell}.", cell=cell)]


def name_matches(grid: Grid, names: Collection[str]) -> np.ndarray:
    """Which cells of the grid's top rows and first column hold one of these names."""
    wanted = {short_key(name) for name in names}
    matches = np.zeros(grid.kinds.shape, dtype=bool)
    if wanted:
        searched = matches.copy()
        searched[: max(5, min(_SEARCHED, 20_000 // len(grid.columns)))] = True
        searched[: len(wanted) + _SEARCHED, 0] = True
        for row, column in np.argwhere(searched & (grid.kinds != EMPTY)):
            matches[row, column] = short_key(grid.text(row, column)) in wanted
    return matches


def _names_in(grid: Grid, names: Collection[str]) -> set[str]:
    return {short_key(grid.text(row, column)) for row, column in np.argwhere(name_matches(grid, names))}


def turned(grid: Grid, whole_sheet: bool) -> Grid:
    """Transpose a table whose samples are columns, and drop the titles around and among its rows."""
    wide = np.flatnonzero(wide_rows(grid))
    rows = np.arange(wide[0], wide[-1] + 1)
    titles = ~np.isin(rows, wide) & ~is_value(grid.kinds[rows]).any(axis=1)
    if whole_sheet and titles.any():
        raise InputError(
            "blocks_across",
            "{table} has samples in columns, in several blocks, and some may be workings. Give "
            "the inputs and targets, as in data.range={span}, and name data.target.",
            table=grid.label,
            span=(span := grid.part(rows).span()),
            overrides=[{"data.range": span}],
        )
    return grid.part(rows[~titles]).turned()


def runs_across(grid: Grid, hints: Hints) -> bool:
    """Whether each sample is a column, with any names down the side."""
    if hints.samples != "auto":
        return hints.samples == "columns"
    expected = hints.expected
    matches = name_matches(grid, expected)
    down, along = matches[:, 0].sum(), matches.sum(axis=1).max()
    if max(down, along) > 1:
        return bool(down > along)
    wide = np.flatnonzero(wide_rows(grid))
    kinds = grid.kinds[wide]
    height, width = kinds.shape
    if width < 2 or not is_value(kinds).any():
        return False
    if down or along:
        row = matches.any(axis=1).argmax()
        return bool(down and is_value(grid.kinds[row, 1:]).any() and (kinds[:, 0] == TEXT).all())
    if width <= height and not _mixed_down(kinds[:, 1:]):
        return False
    if (kinds[1:, 0] != TEXT).any() or is_value(kinds[0, 0]):  # no names down the side
        if (kinds == TEXT).any() or width < max(8, 2 * height):
            return False
        if expected:
            return height - len(expected) in (0, 1) and width - len(expected) not in (0, 1)
        if kinds[0, 0] == EMPTY and is_numbered_heading(grid, wide[0]):  # wavelengths, beside no name
            return False
        across = height < 4 or _row_similarity(grid, wide) > 2
        if across and may_be_spectra(grid.numbers(wide[:_SEARCHED])):
            raise samples_unclear(grid.label)
        return across
    side = [grid.text(row, 0) for row in wide]
    if len(set(side)) < height:  # class labels of samples in rows, or repeated variable names
        unnamed = (kinds[0, 1:] != TEXT).all() and (np.diff(grid.numbers(wide[0])[1:]) < 0).any()
        if unnamed and width >= max(8, 2 * height) and _row_similarity(grid, wide) > 1:
            raise InputError(
                "side_names_repeat",
                "The samples of {table} seem to be columns, but the names down the side repeat. Add "
                "data.samples=columns or data.samples=rows.",
                table=grid.label,
                overrides=[{"data.samples": "rows"}, {"data.samples": "columns"}],
            )
        return False
    if _mixed_down(kinds[:, 1:]):
        return True
    words = [grid.text(wide[0], 1 + column) for column in np.flatnonzero(kinds[0, 1:] == TEXT)]
    typos = len(words) < width / 10 and all(re.search(r"\d\.\d", word) for word in words)
    if words and not typos:  # a heading; if samples are columns, it must name the samples
        heading = [grid.text(wide[0], column) for column in range(1, width)]
        return _is_serial(heading) and not _is_serial(side[1:]) and _row_similarity(grid, wide[1:]) > 2
    return not _is_serial(side) and _row_similarity(grid, wide[1:] if height > 2 else wide) > 0.5


def _mixed_down(kinds: np.ndarray) -> bool:
    """Whether text rows lie among numeric rows, as categorical variables do in a transposed table."""
    words, gaps = kinds == TEXT, (kinds == EMPTY) | (kinds == GAP)
    worded = (words | gaps).all(axis=1) & (words.mean(axis=1) > 0.5)
    valued = ~words.any(axis=1) & ~gaps.all(axis=1)
    if not valued.any() or kinds.shape[1] < max(4, len(kinds) / 2):
        return False
    return bool((worded | valued).all() and worded[valued.argmax() :].any())


def _is_serial(names: list[str]) -> bool:
    """Whether these are one word with different numbers: S1, S2, S3."""
    return len(names) > 2 and len({re.sub(r"\d+", "0", name) for name in names}) == 1


def _row_similarity(grid: Grid, rows: np.ndarray) -> float:
    return row_similarity(grid.numbers((rows[:_SEARCHED], slice(1, _SEARCHED))))


def row_similarity(values: np.ndarray) -> float:
    """The standard deviation of the magnitudes within a column, divided by that within a row.

    A large ratio suggests that each row is one variable.
    """
    sizes = np.ma.masked_invalid(np.arcsinh(np.abs(values.astype(float))))
    if len(values) < 2 or sizes.count() == 0:
        return np.inf
    return float(sizes.std(axis=0).mean() / max(sizes.std(axis=1).mean(), 1e-12))


def may_be_spectra(values: np.ndarray) -> bool:
    """Whether there are enough rows to be the samples, and most are smooth curves.

    Along a row of unrelated samples, a step is 1.4 times the usual distance from the row's mean.
    """
    inner = np.ma.masked_invalid(values[:, 2:-2].astype(float))  # the ends may hold IDs and targets
    if len(inner) < _FEWEST_SPECTRA or inner.shape[1] < 2:
        return False
    steps, distances = (np.abs(part).mean(axis=1) for part in (np.diff(inner), inner.anom(axis=1)))
    return bool(np.ma.filled(steps < distances / 2, False).mean() > 0.75)


def samples_unclear(label: str) -> InputError:
    return InputError(
        "samples_unclear",
        "The samples of {table} could be rows or columns. Add data.samples=rows or data.samples=columns.",
        table=label,
        overrides=[{"data.samples": "rows"}, {"data.samples": "columns"}],
    )
