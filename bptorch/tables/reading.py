"""From a path to a table."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from bptorch.errors import InputError, suggestion
from bptorch.tables.limits import FILE_SIZE
from bptorch.tables.table import Table, find_table
from bptorch.tables.text import read_text
from bptorch.tables.workbook import is_workbook, read_workbook


def read_table(
    path: str | Path,
    sheet: str | None = None,
    cells: str | None = None,
    expected: Collection[str] = (),
    other_sheet: str | None = None,
    every_row: bool = False,
) -> Table:
    """The table in a text file or a workbook.

    ``cells`` is a range such as B4:G129. ``expected`` are column names that the caller will look for.
    ``other_sheet`` is never chosen by default. ``every_row`` keeps a row that only may be a summary.
    """
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a table in it.")
        if not path.is_file():
            nearby = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            raise InputError(f"There is no file at {path}.{suggestion(path.name, nearby)}")
        FILE_SIZE.check(path.stat().st_size / 1e6, path.name)
        if is_workbook(path):
            grid, notes = read_workbook(path, sheet, expected, other_sheet)
        elif sheet is not None:
            raise InputError(f"{path.name} is a text file, so it has no sheet '{sheet}'.")
        else:
            grid, notes = read_text(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    table = find_table(grid, cells, expected, every_row)
    return replace(table, notes=table.notes + notes)
