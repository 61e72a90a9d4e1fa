"""The cells of one sheet of an xlsx, xls or ods file."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bptorch.errors import InputError, suggestion
from bptorch.messages import Message
from bptorch.names import name_pairs, short_key
from bptorch.tables.archive import check_archive, check_sheet
from bptorch.tables.grid import Grid, GridBuilder, is_value
from bptorch.tables.spellings import EMPTY, QUOTES, TEXT

_ZIP = b"PK\x03\x04"
_OLE = b"\xd0\xcf\x11\xe0"
_BATCH_CELLS = 200_000


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def is_workbook(path: Path) -> bool:
    """Decided by content, not by suffix, since instruments save plain text as .xls."""
    return _signature(path) in (_ZIP, _OLE)


def read_workbook(
    path: Path, sheet: str | None, expected: Collection[str] = (), other_sheet: str | None = None
) -> tuple[Grid, list[Message]]:
    """The cells and notes of ``sheet``. By default, the first sheet with a table, except ``other_sheet``."""
    try:
        if _signature(path) == _ZIP:
            check_archive(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            if sheet is not None:
                return _read_sheet(path, workbook, _sheet_name(sheet, workbook.sheet_names, path))
            taken = None if other_sheet is None else _sheet_name(other_sheet, workbook.sheet_names, path)
            return _first_table(path, workbook, expected, taken)
    except (
        CalamineError,
        BadZipFile,
        ParseError,
        KeyError,
        EOFError,
        NotImplementedError,
        zlib.error,
    ) as error:
        raise InputError(
            "damaged_workbook",
            "Cannot open {file}: it is damaged, has a password, or is not an xlsx, xls or ods workbook.",
            file=path.name,
        ) from error


def _sheet_name(wanted: str, names: list[str], path: Path) -> str:
    wanted = str(wanted).strip()
    for typed in (wanted, wanted.strip(QUOTES)):
        if len(pairs := name_pairs([typed], names)) == 1:
            return names[pairs[0][1]]
    if wanted.isdecimal() and 1 <= float(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        "no_such_sheet",
        "{file} has no sheet '{wanted}'.{suggestion} Its sheets are: {names:60}.",
        file=path.name,
        wanted=wanted,
        suggestion=suggestion(wanted, names),
        names=list(names),
        overrides=[{"data.sheet": name} for name in names],
    )


def _first_table(
    path: Path, workbook: CalamineWorkbook, expected: Collection[str], taken: str | None
) -> tuple[Grid, list[Message]]:
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        if sheet.name != taken
    ]
    if not names:
        raise InputError(
            "no_sheet_left", "{file} has no sheet left to read. Name one with data.sheet.", file=path.name
        )
    read = {}
    for name in names:
        read[name] = _read_sheet(path, workbook, name)
        if _holds_table(read[name][0], expected):
            break
    else:
        name = max(read, key=lambda name: (read[name][0].kinds != EMPTY).sum())
    grid, notes = read[name]
    if others := [other for other in names if other != name]:
        notes.append(
            Message(
                "other_sheets",
                "Other sheets were not used: {others:60}. data.sheet chooses one.",
                others=list(others),
                overrides=[{"data.sheet": other} for other in others],
            )
        )
    return grid, notes


def _holds_table(grid: Grid, expected: Collection[str]) -> bool:
    if expected:
        return set(map(short_key, expected)) <= set(map(short_key, grid.spellings.texts))
    values = is_value(grid.kinds).sum()
    return bool(values >= 30 or values >= max(8, (grid.kinds != EMPTY).sum() / 2))


def _read_sheet(path: Path, workbook: CalamineWorkbook, name: str) -> tuple[Grid, list[Message]]:
    label = path.name if len(workbook.sheet_names) == 1 else f"sheet '{name}' of {path.name}"
    notes = check_sheet(path, name, label) if _signature(path) == _ZIP else []
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except CalamineError:  # the library gives no merged cells for ods
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        merged = []
    builder = GridBuilder(label)
    if sheet.start is None:
        return builder.grid(), notes
    rows = _unmerged_rows(sheet, merged, sheet.start[1])
    while batch := list(islice(rows, 1 + _BATCH_CELLS // sheet.width)):
        builder.add_rows(batch)
    grid = builder.grid(sheet.start[1] + 1)
    if (
        sheet.width == 1
        and (grid.kinds == TEXT).all()
        and all(re.search("[,;]", text) for text in grid.spellings.texts[1:20])
    ):
        raise InputError(
            "rows_in_one_cell",
            "Each row of {table} is one cell, with commas or semicolons in it. Give the CSV file "
            "that it came from, or split it with Excel's Text to Columns.",
            table=label,
        )
    return grid, notes


def _unmerged_rows(sheet: CalamineSheet, merged: list[Any], left: int) -> Iterator[list[Any]]:
    """The rows from the sheet's top. A cell that is merged down a column counts in each of its rows."""
    continued = defaultdict(list)
    for (top, column), (bottom, right) in merged:
        if column == right and 0 <= column - left < sheet.width:
            for number in range(top + 1, min(bottom, sheet.total_height) + 1):
                continued[number].append(column - left)
    above: list[Any] = []
    for number, row in enumerate(sheet.iter_rows()):
        for column in continued.get(number, ()):
            row[column] = above[column]
        yield row
        above = row
