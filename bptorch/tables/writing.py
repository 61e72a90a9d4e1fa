"""Writing a table so that a spreadsheet opens it as it is: no text becomes a formula."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from bptorch.errors import InputError
from bptorch.files import atomic_file

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
# Text that a spreadsheet would run. Signed numbers and a lone dash are harmless.
_FORMULA = re.compile(r"(?![+-][\d\s.,]*(?:[eE][+-]?\d+)?%?\Z)'*\s*[=+\-@]")


def guarded(cell: Any) -> Any:
    """A cell with an apostrophe before it, where it would otherwise be a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(text: str) -> str:
    """The text that ``guarded`` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def _guarded_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    return pd.Series([guarded(cell) for cell in column.tolist()], dtype=object)


def write_csv(path: str | Path, frame: pd.DataFrame, delimiter: str = ",") -> None:
    """UTF-8 with the byte-order mark that Excel needs. The index is not written."""
    columns = [_guarded_column(column) for _, column in frame.reset_index(drop=True).items()]
    safe = pd.DataFrame(dict(enumerate(columns)), copy=False)
    header = [guarded(str(name)) for name in frame.columns]
    with atomic_file(Path(path)) as file:
        safe.to_csv(
            file, sep=delimiter, header=header, index=False, encoding="utf-8-sig", lineterminator="\r\n"
        )


def write_table(path: str | Path, frame: pd.DataFrame) -> None:
    """A .csv, .tsv or .xlsx file, by the path's suffix."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(Path(path), frame)
    elif suffix in (".csv", ".tsv"):
        write_csv(path, frame, "," if suffix == ".csv" else "\t")
    else:
        raise InputError(f"Cannot write {path}: its name must end in .csv, .tsv or .xlsx.")


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    import openpyxl  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(f"Cannot write {path}: the table is larger than a sheet. Write a .csv file.")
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
