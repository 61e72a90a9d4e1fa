"""Any input gives a result or an InputError, never another exception or a warning."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset
from bptorch.tables.blocks import Hints
from bptorch.tables.column import Column, Origin
from bptorch.tables.grid import GridBuilder
from bptorch.tables.reading import read_table
from bptorch.tables.table import find_table

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

WORDS = ["", "NA", "-", "+", "none", "x", "y", "date", "year", "t", "No.", "ID", "Total", "mean", "kg", '"']
NUMBERS = ["0", "1", "2", "007", "1.5", "1,5", "1,234", "5%", "3 kg", "(4)", "20240131", "45322", "1e-300"]
EXTREMES = ["1.7e308", "-1.7e308", "inf", "1e999", "9" * 30, "٣", "²"]
DATES = ["2024-01-31", "01/02/2024", "13/13/24", "1500-01", "2024Q1", "2024-W60", "12:30", "99:99", "1:5"]
FAMILIES = [
    *map(st.sampled_from, (WORDS, NUMBERS, EXTREMES, DATES)),
    st.integers(-3, 30).map(str),
    st.floats().map(repr),
    st.dates().map(str),
    st.text("0123456789.,-+e%/: ±", max_size=8),
    st.text(max_size=4),
]
texts = st.one_of(FAMILIES)


@st.composite
def sheets(draw):
    """Columns that each hold one family of cells, among rows of anything."""
    families = draw(st.lists(st.sampled_from(FAMILIES), min_size=1, max_size=4))
    rows = draw(st.lists(st.tuples(*families).map(list), min_size=draw(st.sampled_from([0, 7])), max_size=12))
    if draw(st.booleans()):
        rows.insert(0, [draw(st.sampled_from(WORDS)) for _ in families])
    for row in draw(st.lists(st.lists(texts, max_size=5), max_size=2)):
        rows.insert(draw(st.integers(0, len(rows))), row)
    return rows


@seeded
@given(
    sheets(),
    st.sampled_from([None, ",", " "]),
    st.sampled_from([None, None, "B2:D9", "A:A"]),
    st.lists(st.sampled_from(WORDS[5:]), max_size=2),
)
def test_the_table_finder(rows, delimiter, cells, expected):
    builder = GridBuilder("sheet", delimiter)
    builder.add_rows(rows)
    with suppress(InputError):
        table = find_table(builder.grid(), cells, Hints(expected))
        assert table.cells().shape == (len(table), len(set(table.names)))
        assert len(table) > 0


@seeded
@given(
    st.lists(texts, min_size=1, max_size=3).flatmap(lambda few: st.lists(st.sampled_from(few), min_size=1))
)
def test_column_typing(cells):
    builder = GridBuilder("sheet")
    builder.add_rows([[1.0, cell] for cell in cells])
    grid = builder.grid()
    origin = Origin("sheet", grid.rows, grid.spellings, None, None, False)
    column = Column("x", grid.stored[:, 1], grid.codes[:, 1], origin)
    assert len(column.shown()) == len(column.words()) == len(cells)
    with suppress(InputError):
        assert not np.isinf(column.measurements()).any()


@seeded
@given(sheets(), st.sampled_from(",;\t "), st.sampled_from([{}, {"test_last": 2}, {"lags": 1}]))
def test_loading(text_file, rows, delimiter, options):
    path = text_file("\n".join(map(delimiter.join, rows)))
    with suppress(InputError):
        dataset = load_dataset(DataSettings(path=str(path), **options), seed=0)
        assert len(dataset.cells) == len(dataset.inputs) == len(dataset.targets) == len(dataset.split)
        assert dataset.targets.iloc[dataset.split != "unlabelled"].notna().all(axis=None)


@seeded
@given(st.sampled_from([b"", b"x,y\n1,", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xff\xfe"]), st.binary())
def test_any_bytes(tmp_path, start, rest):
    (tmp_path / "table").write_bytes(start + rest)
    with suppress(InputError):
        read_table(tmp_path / "table")
