"""Tables written to a file and read back."""

import openpyxl
import pytest


@pytest.fixture
def text_file(tmp_path):
    def write(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets, each given as its rows. ``edit`` may change the first sheet."""

    def write(edit=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        edit(book.worksheets[0])
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write
