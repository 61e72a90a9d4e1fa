"""The cells of a csv, tsv or txt file."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import TextIO

import chardet
import clevercsv
import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.tables.blocks import Hints, runs_across
from bptorch.tables.grid import Grid, GridBuilder
from bptorch.tables.limits import COLUMNS
from bptorch.tables.spellings import NUMBER_LIKE, Spellings

# A table has little text to detect an encoding from, so each extra candidate causes more wrong guesses.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("gb18030", "cp932", "cp949", "cp1251", "cp1252"),
)
_ENCODING_BYTES = 4_000_000
_HEAD_CHARACTERS = 200_000
_BATCH_CHARACTERS = 4_000_000
_ONE_COLUMN = "\x1f"  # a delimiter that no file holds
_RULE = re.compile(r"(?=.*(?:---|===))[-=+|: \t]+\s*")  # a line drawn across the table
_COMMON_GAPS = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "#N/A", "?", "-"]


def read_text(path: Path, hints: Hints) -> tuple[Grid, list[Message]]:
    """The cells and any notes. The first lines are kept as text. In the rest, pandas parses the numbers."""
    with path.open("rb") as file:
        start = file.read(_ENCODING_BYTES)
    encoding: str | None = hints.encoding
    if encoding == "auto":
        encoding = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None or (path.suffix.lower() == ".mat" and b"# name:" in start):
        raise InputError(
            "not_a_table_file",
            "{file} is not a table. Save it as csv, tsv, txt, xlsx, xls, ods, or a .mat file with -v7.",
            file=path.name,
        )
    encoding = encoding.replace("ascii", "utf-8")  # the rest of the file may have other letters
    try:
        with path.open(encoding=encoding) as stream:
            batches = _batches(stream)
            head = next(batches, [])
            if _is_lined_up(head):
                head = _untabbed(head)
                batches = map(_untabbed, batches)
            builder = GridBuilder(path.name, _delimiter(head))
            rows = _split(head, builder)
            if _has_row_names(rows, head):
                rows[0].insert(0, "")
            _check_width(rows, builder, hints)
            builder.add_rows(rows)
            style = None
            for lines in batches:
                style = style or _number_style(rows[len(rows) // 2 :])
                _add_bulk(lines, builder, *style)
    except UnicodeError as error:
        raise InputError(
            "wrong_encoding",
            "{file} is not {encoding} text throughout. Set data.encoding, or save it as CSV UTF-8.",
            file=path.name,
            encoding=encoding,
        ) from error
    note = Message(
        "encoding_guessed",
        "{file} was read as {encoding} text. If its names look wrong, set data.encoding.",
        file=path.name,
        encoding=encoding,
    )
    return builder.grid(), [] if encoding.lower().startswith("utf") or hints.encoding != "auto" else [note]


def _batches(stream: TextIO) -> Iterator[list[str]]:
    """Batches of lines, each of which ends outside quotes."""
    lines = stream.readlines(_HEAD_CHARACTERS)
    if len(lines) < 40:
        lines += stream.readlines(_BATCH_CHARACTERS // 2)
    while lines:
        if "".join(lines).count('"') % 2:
            for line in islice(stream, 1000):
                lines.append(line)
                if line.count('"') % 2:
                    break
        yield lines
        lines = stream.readlines(_BATCH_CHARACTERS)


def _is_lined_up(lines: list[str]) -> bool:
    """Whether repeated tabs only align the columns: most rows have equally many cells, at varying tabs."""
    rows = [line.rstrip("\r\n").split("\t") for line in lines[:500] if "\t" in line.rstrip()]
    places = [tuple(i for i, cell in enumerate(row) if cell.strip()) for row in rows]
    if len(rows) < 3 or sum(len(filled) == len(places[0]) for filled in places) < 0.9 * len(rows):
        return False
    varies = any(filled != places[0] and len(filled) == len(places[0]) for filled in places[1:])
    gaps = np.diff(places[0])
    return (varies and len(set(map(len, rows))) > 1) or (len(gaps) > 1 and int(gaps.min()) > 1)


def _untabbed(lines: list[str]) -> list[str]:
    """Rewrite the lines as quoted cells between spaces, so that a row with a missing cell is refused."""
    rows = ([cell.strip().strip('"').replace('"', '""') for cell in line.split("\t")] for line in lines)
    return [" ".join(f'"{cell}"' for cell in row if cell) + "\n" for row in rows]


def _has_row_names(rows: list[list[str]], lines: list[str]) -> bool:
    """Whether the first column has row names. R writes no header for them, so that row is a cell short."""
    body = [row for row in rows[1:] if row]
    names = [row[0] for row in body]
    marked = len(lines) > 2 and (lines[1].startswith('"') or names == [str(k + 1) for k in range(len(names))])
    return (
        marked
        and len(set(names)) == len(names)
        and all(len(row) == len(rows[0]) + 1 and row[-1] for row in body)
    )


def _delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip() and not _RULE.fullmatch(line)]
    if lines and (told := re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0])):
        return told[1]
    body = "".join(lines[1:])
    if "," in body and "," not in lines[0] and re.fullmatch(r"(?:-?\d+(?:,\d+)?(?:\n|\Z))+", body):
        return _ONE_COLUMN  # a name above numbers with decimal commas
    count = max(3, min(40, 10_000 // max(map(len, lines), default=1)))
    middle = max(count // 4, (len(lines) - count) // 2)
    # Quoted text, padding and runs of spaces say nothing about the delimiter.
    sample = "".join(
        line[:5_000].strip(" \n") + "\n" for line in lines[: count // 4] + lines[middle:][:count]
    )
    sample = re.sub(r" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", re.sub(r'"[^"]*"', "text", sample)))
    sample = re.sub(r"[^\w\s,;|.+-]", "", sample)
    dialect = (
        clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "]) if sample.strip() else None
    )
    delimiter = (dialect and dialect.delimiter) or _ONE_COLUMN
    return _ONE_COLUMN if delimiter == " " and _is_one_column(lines) else delimiter


def _is_one_column(lines: list[str]) -> bool:
    """Whether the spaces lie within a name, or before a unit, and not between cells."""
    first, *others = (line.split() for line in lines)
    has_unit = len(first) == 2 and first[1].startswith(("(", "[")) and first[1].endswith((")", "]"))
    return bool(others) and all(
        len(words) == 1 or (has_unit and len(words) == 2 and not NUMBER_LIKE.match(words[1]))
        for words in others
    )


def _split(lines: list[str], builder: GridBuilder) -> list[list[str]]:
    delimiter = builder.delimiter or ","
    lines = ["\n" if _RULE.fullmatch(line) else line for line in lines]
    if delimiter == " ":
        lines = _spaced(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    start = 0
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a line break in quotes, or a stray quote that swallows rows
                next(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            rows.append(row)
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            "open_quote",
            'Row {height} of {table} has a quotation mark (") that is never closed, or a cell '
            "too long to read.",
            height=builder.height + len(rows) + 1,
            table=builder.label,
        ) from error
    return rows


def _spaced(lines: list[str]) -> list[str]:
    """Normalise space-delimited lines. If wider gaps separate the cells, a cell may contain a space."""
    lines = [re.sub(r"^[#%] ", "", line.strip()) for line in lines]  # NumPy and MATLAB header marks
    width = mode([len(line.split()) for line in lines if line] or [0])
    for i, line in enumerate(lines):
        cells = re.split(r"\s{2,}|\t", line)
        if len(line.split()) > len(cells) == width and '"' not in line:
            lines[i] = " ".join(f'"{cell}"' for cell in cells)
    return [line.replace("\t", " ") + "\n" for line in lines]


def _check_width(head: list[list[str]], builder: GridBuilder, hints: Hints) -> None:
    """Refuse too many columns before the rest of the file is read, unless they are samples."""
    width = max((len(row) - row.count("") for row in head), default=0)
    if width > COLUMNS.most:
        first = GridBuilder(builder.label, builder.delimiter)
        first.add_rows(head)
        if not runs_across(first.grid(), hints._replace(expected=())):
            COLUMNS.check(width, builder.label)


def _number_style(rows: list[list[str]]) -> tuple[str, list[bool]]:
    """The decimal mark of these rows, and which columns lose nothing when they are read as floats."""
    cells = list({cell.strip() for row in rows for cell in row})
    mark = Spellings.of(cells).decimal_mark(np.arange(len(cells))) or "."
    plain = re.compile(rf"-?(?:0|[1-9]\d{{0,14}})(?:[{mark}]\d+)?(?:[eE][+-]\d+)?")
    return mark, [
        all(cell.strip() in _COMMON_GAPS or plain.fullmatch(cell.strip()) for cell in column.dropna())
        for _, column in pd.DataFrame(rows, dtype=object).items()
    ]


def _add_bulk(lines: list[str], builder: GridBuilder, mark: str, plain: list[bool]) -> None:
    # In a space-delimited or single-column file, NA must stay as text: an empty cell would lose its place.
    gaps = [""] if builder.delimiter in (" ", _ONE_COLUMN) else _COMMON_GAPS
    try:
        frame = pd.read_csv(
            io.BytesIO("".join(lines).encode()),
            sep=r"\s+" if builder.delimiter == " " else builder.delimiter,
            decimal=mark,
            header=None,
            dtype={position: object for position, number in enumerate(plain) if not number},
            na_values={position: gaps for position, number in enumerate(plain) if number},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError:  # rows of uneven length
        builder.add_rows(_split(lines, builder))
    else:
        builder.add_frame(frame)
