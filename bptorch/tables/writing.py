"""Writing a table so that a spreadsheet opens it as it is: no text becomes a formula."""

import codecs
import csv
import math
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson
import pandas as pd

from bptorch.errors import InputError
from bptorch.files import atomic_file

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_CHUNK_CELLS = 500_000
# Text that a spreadsheet would run. Signed numbers and a lone dash are harmless.
FORMULA = re.compile(r"(?![+-][\d\s.,]*(?:[eE][+-]?\d+)?%?\Z)'*\s*[=+\-@]")


def guarded(cell: Any) -> Any:
    """A cell with an apostrophe before it, where it would otherwise be a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unguarded(text: str) -> str:
    """The inverse of ``guarded``."""
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def _number_rows(block: np.ndarray, delimiter: str) -> list[str]:
    """Each float in its shortest exact form. JSON uses that form, and orjson writes it quickly."""
    text = orjson.dumps(np.ascontiguousarray(block), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[2:-2].replace("null", "").replace(",", delimiter).split(f"]{delimiter}[")


def _text_rows(columns: list[list[Any]], delimiter: str) -> list[str]:
    lines: list[str] = []
    # An extra last cell is added and then cut off, since the writer quotes a row of one empty cell.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter)
    writer.writerows(zip(*columns, [""] * max(map(len, columns), default=0), strict=True))
    return [line[:-3] for line in lines]


def _cells(column: Any) -> list[Any]:
    cells = np.array(column.astype(object))
    cells[column.isna()] = None
    return cells.tolist() if column.dtype.kind in "biuf" else list(map(guarded, cells))


def _float_type(column: pd.Series) -> str:
    """The name of the dtype if the column has NumPy floats and no infinity. Otherwise an empty string."""
    plain = column.dtype in (np.float32, np.float64) and not np.isinf(column.to_numpy()).any()
    return column.dtype.name if plain else ""


def _lines(frame: pd.DataFrame, delimiter: str) -> Iterator[list[str]]:
    """The lines, in chunks of rows. Neighbouring columns of floats are written together."""
    yield _text_rows([[guarded(str(name))] for name in frame.columns], delimiter)
    runs = [
        (floats, [column.array for column in run])
        for floats, run in groupby((column for _, column in frame.items()), _float_type)
    ]
    length = max(_CHUNK_CELLS // max(frame.shape[1], 1), 1)
    for rows in (slice(start, start + length) for start in range(0, len(frame), length)):
        parts = [
            _number_rows(np.column_stack([column[rows] for column in run]), delimiter)
            if floats
            else _text_rows([_cells(column[rows]) for column in run], delimiter)
            for floats, run in runs
        ]
        yield list(map(delimiter.join, zip(*parts, strict=True)))


def write_csv(path: str | Path, frame: pd.DataFrame, delimiter: str = ",") -> None:
    """UTF-8 with the byte-order mark that Excel needs. The index is not written."""
    with atomic_file(Path(path)) as file:
        file.write(codecs.BOM_UTF8)
        for lines in _lines(frame, delimiter):
            file.write("".join((line or '""') + "\r\n" for line in lines).encode())


def write_table(path: str | Path, frame: pd.DataFrame) -> None:
    """A .csv, .tsv or .xlsx file, by the path's suffix."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(Path(path), frame)
    elif suffix in (".csv", ".tsv"):
        write_csv(path, frame, "," if suffix == ".csv" else "\t")
    else:
        raise InputError(
            "unknown_suffix", "Cannot write {path}: its name must end in .csv, .tsv or .xlsx.", path=path
        )


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    import openpyxl  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            "too_large_for_sheet",
            "Cannot write {path}: the table is larger than a sheet. Write a .csv file.",
            path=path,
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def stored(value: Any) -> Any:
        if pd.isna(value) or value == "":
            return None
        if not isinstance(value, str) and value not in (math.inf, -math.inf):  # a sheet has no infinity
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
        cell.data_type = "s"
        return cell

    sheet.append([stored(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([stored(value) for value in row])
    with atomic_file(path) as file:
        workbook.save(file)
