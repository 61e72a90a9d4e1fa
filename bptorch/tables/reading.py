"""Reading a table from a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bptorch.errors import InputError, suggestion
from bptorch.files import check_not_open
from bptorch.tables.arrays import read_arrays
from bptorch.tables.blocks import Hints
from bptorch.tables.limits import FILE_SIZE
from bptorch.tables.matfile import is_matfile
from bptorch.tables.table import Table, find_table
from bptorch.tables.text import read_text
from bptorch.tables.workbook import is_workbook, read_workbook


def read_table(path: str | Path, sheet: str | None = None, cells: str | None = None, **known: Any) -> Table:
    """The table in a text file, a workbook or a .mat file.

    ``cells`` is a range such as B4:G129. ``known`` holds the fields of ``Hints``.
    """
    hints = Hints(**known)
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise InputError("path_is_folder", "{path} is a folder. Name a table in it.", path=path)
        if not path.is_file():
            nearby = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            raise InputError(
                "no_file",
                "There is no file at {path}.{suggestion}",
                path=path,
                suggestion=suggestion(path.name, nearby),
            )
        FILE_SIZE.check(path.stat().st_size / 1e6, path.name)
        if is_matfile(path):
            if cells:
                raise InputError(
                    "range_of_arrays",
                    "{file} has arrays, so it has no range {cells}. data.sheet names an array.",
                    file=path.name,
                    cells=cells,
                    overrides=[{"data.range": None}],
                )
            return read_arrays(path, sheet, hints)
        if is_workbook(path):
            grid, notes = read_workbook(path, sheet, hints.expected, hints.other_sheet)
        elif sheet is not None:
            raise InputError(
                "sheet_of_text",
                "{file} is a text file, so it has no sheet '{sheet}'.",
                file=path.name,
                sheet=sheet,
                overrides=[{"data.sheet": None}],
            )
        else:
            grid, notes = read_text(path, hints)
    except OSError as error:
        check_not_open(path, error)
        raise InputError(
            "cannot_read", "Cannot read {path}: {strerror}.", path=path, strerror=error.strerror
        ) from error
    table = find_table(grid, cells, hints)
    return replace(table, notes=table.notes + notes)
