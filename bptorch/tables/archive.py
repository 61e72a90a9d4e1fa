"""Size checks on a zipped workbook, made before it is loaded.

The workbook library allocates every cell between a sheet's first and last, so one stray cell far from
the table could use all the memory and end the process.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from bptorch.messages import Message
from bptorch.tables.grid import column_letters, column_number
from bptorch.tables.limits import SHEET_CELLS
from bptorch.tables.matfile import UNPACKED_SIZE

_XLSX_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>(?!</)')
_UNCALCULATED = re.compile(rb'<c r="\w+"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)((?: [^<>]*)?)>")
_ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d{1,12})"')


def check_archive(path: Path) -> None:
    """Refuse a workbook that is too large unpacked, or an ods file in which a sheet is too large."""
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        UNPACKED_SIZE.check(size / 1e6, path.name, "Save the table as CSV.")
        if "content.xml" in archive.namelist():
            _check_ods(archive, path.name)


def check_sheet(path: Path, sheet: str, label: str) -> list[Message]:
    """Refuse an xlsx sheet that spans too many cells. Returns notes about the sheet."""
    height = width = filled = 0
    notes = []
    with ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return []
        for chunk in _chunks(archive, _sheet_member(archive, sheet)):
            filled += chunk.count(b"</c>")  # cells need not state their address
            SHEET_CELLS.check(filled, label, "Save the table as CSV.")
            if cells := _XLSX_CELL.findall(chunk):
                letters, numbers = map(set, zip(*cells, strict=True))
                width = max(width, *(column_number(letter.decode()) for letter in letters))
                height = max(height, *map(int, numbers))
                _check_span(height, width, label)
            if _UNCALCULATED.search(chunk):
                notes = [
                    Message(
                        "formulas_without_results",
                        "{table} has formulas with no saved result, read as empty. Open and save it.",
                        table=label,
                        warning=True,
                    )
                ]
    return notes


def _check_span(height: int, width: int, label: str) -> None:
    advice = f"It reaches {column_letters(width)}{height}: delete any stray cell, or save the table as CSV."
    SHEET_CELLS.check(height * width, label, advice)


def _chunks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """The XML of an archive member, in chunks that never split a tag."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(1 << 22):
            whole, bracket, after = (rest + block).rpartition(b"<")
            rest = (bracket + after)[:4096]
            yield whole


def _sheet_member(archive: ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    keys = {entry.get("name"): key for entry in sheets for name, key in entry.items() if name.endswith("}id")}
    target = {link.get("Id"): link.attrib["Target"] for link in links}[keys[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target.removeprefix('xl/')}"


def _check_ods(archive: ZipFile, label: str) -> None:
    row = column = width = 0
    for chunk in _chunks(archive, "content.xml"):
        for tag, attributes in _ODS_TAG.findall(chunk):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = width = 0
            elif tag == b"table-row":
                row += repeats
                column = 0
            else:
                column += repeats
                if b"value-type" in attributes:
                    width = max(width, column)
                    if row * width > SHEET_CELLS.most:
                        _check_span(row, width, f"A sheet of {label}")
