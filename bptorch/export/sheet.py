"""Writing worksheet rows in which text stays text and numbers keep every digit."""

import re
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

# Characters that XML cannot hold, and text that a spreadsheet would read as the escape of such a character.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Formula(str):
    """A formula without its equals sign. Any other string is written as text."""


def solid(colour: str) -> PatternFill:
    return PatternFill("solid", start_color=colour, end_color=colour)


def span(row: int, first: int, count: int) -> str:
    """The address of ``count`` cells of a row, from column number ``first``."""
    return f"{get_column_letter(first)}{row}:{get_column_letter(first + count - 1)}{row}"


class Sheet:
    """A worksheet that is filled from the top. ``row`` is the number of the next row to be written."""

    def __init__(self, book: Workbook, title: str, widths: list[int]) -> None:
        self.cells = book.create_sheet(title)
        self.row = 1
        for column, width in enumerate(widths, 1):
            self.cells.column_dimensions[get_column_letter(column)].width = width

    def add(self, *values: Any) -> list[Any]:
        """Write one row and return its cells."""
        cells = [self.put(self.row, column, value) for column, value in enumerate(values, 1)]
        self.row += 1
        return cells

    def heading(self, *values: Any) -> None:
        for cell in self.add(*values):
            cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
            cell.fill = solid("2F5597")
            cell.alignment = Alignment(horizontal="left")

    def put(self, row: int, column: int, value: Any) -> Any:
        cell = self.cells.cell(row, column)
        if isinstance(value, Formula):
            cell.value = f"={value}"
        elif isinstance(value, str):
            cell.value = _UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
            cell.data_type = "s"
            cell.number_format = "@"  # so that it is still text after an edit or a pick from a list
            if (lines := len(value.splitlines())) > 1:
                size = self.cells.row_dimensions[row]
                size.height = min(max(size.height or 0, 15 * lines), 400)
        elif value is not None:
            cell.value = repr(float(value))  # openpyxl's own 16 digits do not identify a double
            cell.data_type = "n"
        return cell
