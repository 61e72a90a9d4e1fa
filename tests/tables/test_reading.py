"""Files, sheets and ranges, and the forms that are refused."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pytest

from bptorch.errors import InputError
from bptorch.tables import text
from bptorch.tables.reading import read_table

ROWS = [["a", "b", "y"], *([i + 0.5, i * i + 0.25, 100.5 - 3 * i] for i in range(12))]
CSV = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def contents(table):
    return [table.names, *table.cells().to_numpy().tolist()]


def test_the_first_sheet_with_a_table_is_read(workbook):
    path = workbook(Cover=[["Trials of 2024"]], Data=ROWS, Other=ROWS[:9])
    table = read_table(path)
    assert contents(table) == ROWS
    assert "Other sheets were not used: Cover, Other" in table.notes[-1]
    assert len(read_table(path, "other")) == len(read_table(path, "3")) == 8
    with pytest.raises(InputError, match="Did you mean Data"):
        read_table(path, "Dta")


def test_rows_keep_their_numbers_on_the_sheet(workbook):
    table = read_table(workbook(Data=[[], ["Title"], [], *([None, *row] for row in ROWS)]))
    assert list(table.cells().index) == list(range(5, 17))


@pytest.mark.parametrize(("cells", "shape"), [("B1:C6", (5, 2)), ("$b$1:$c$6", (5, 2)), ("A:B", (12, 2))])
def test_range(text_file, cells, shape):
    assert read_table(text_file(CSV), cells=cells).cells().shape == shape


@pytest.mark.parametrize(("cells", "message"), [("B4", "not a range"), ("X1:Z9", "holds no rows")])
def test_bad_range(text_file, cells, message):
    with pytest.raises(InputError, match=message):
        read_table(text_file(CSV), cells=cells)


def test_a_cell_merged_downwards_counts_in_each_row(workbook):
    def merge(sheet):
        sheet.merge_cells("A2:A7")

    assert list(read_table(workbook(merge, Data=ROWS)).column("a").numbers()[:7]) == [0.5] * 6 + [6.5]


def test_names_merged_over_a_row_of_repeat_numbers(workbook):
    def merge(sheet):
        for cells in ("A1:A2", "B1:C1"):
            sheet.merge_cells(cells)

    assert contents(read_table(workbook(merge, Data=[["a", "y"], [None, 1, 2], *ROWS[1:]])))[1:] == ROWS[1:]


@pytest.mark.parametrize("foot", [["sum"], ["mean"], ["mean", "std", "max"], [None, "min", "max"]], ids=str)
def test_statistics_with_no_label_are_left_out(workbook, foot):
    below = [list(pd.DataFrame(ROWS[1:]).agg(name)) if name else [] for name in foot]
    table = read_table(workbook(Data=ROWS + below))
    assert contents(table) == ROWS
    assert "Left out as summaries" in table.notes[-1]


@pytest.mark.parametrize(
    "rows",
    [
        "0,0,0 0,1,1 1,0,1 1,1,1",
        "-1,-1,1 -1,1,-1 1,-1,-1 1,1,1 " * 50,
        "1,1,ok 1,3,bad 3,1,ok 3,3,bad 2,2,ok",
        "1,1,5 1,3,6 3,1,7 3,3,9 2,2,",
        "900001,5,7 900003,5,7 900002,5,7 900004,5,7 900005,5,7",
    ],
    ids=["corner", "bipolar", "centre", "centre to predict", "large offset"],
)
def test_samples_that_look_like_statistics_stay(text_file, rows):
    assert len(read_table(text_file("a,b,y\n" + rows.replace(" ", "\n")))) == len(rows.split())


def test_zeros_of_formulas_filled_past_the_table_are_left_out(workbook):
    assert contents(read_table(workbook(Data=ROWS + [[None, None, 0]] * 5))) == ROWS


def test_workbook_dates_and_truth_values(workbook):
    rows = [[datetime.datetime(2024, 1, i), i % 2 == 0, i + 0.5] for i in range(1, 9)]
    table = read_table(workbook(Data=[["day", "on", "y"], *rows]))
    assert contents(table)[1] == ["2024-01-01", "FALSE", 1.5]


def test_formulas_with_no_saved_result_are_pointed_out(workbook):
    table = read_table(workbook(Data=[ROWS[0], *([a, b, "=A2*2"] for a, b, _ in ROWS[1:])]))
    assert "no saved result" in table.notes[-1]


@pytest.mark.parametrize("name", ["clean.xls", "clean.ods"])
def test_other_workbook_formats(request, name):
    folder = request.path.parent
    assert contents(read_table(folder / "formats" / name)) == contents(
        read_table(folder / "samples/clean.csv")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty|not a table"),
        ("\n,,\n", "empty"),
        (CSV.replace("4.5,", "4,5,"), "Row 6 .* more cells"),
        (CSV.replace("4.5,", "").replace(",", " "), "Row 6 .* fewer than 3 cells"),
        (CSV.replace("4.5,", '"4.5,'), "Row 6 .* never closed"),
        (CSV + "\n" + CSV.replace("a,b,y", "c,d,z"), "one table below another.*data.range=A1:C13"),
    ],
    ids=["empty", "blank", "long row", "short row", "open quote", "two tables"],
)
def test_refusals(text_file, content, message):
    with pytest.raises(InputError, match=message):
        read_table(text_file(content))


def test_files_that_are_not_tables(tmp_path, text_file, workbook):
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(InputError, match=r"Did you mean table\.csv"):
        read_table(text_file(CSV).with_name("tabel.csv"))
    with pytest.raises(InputError, match="has no sheet"):
        read_table(text_file(CSV), sheet="Data")
    path = workbook(Data=ROWS)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", CSV)
    with pytest.raises(InputError, match="not an xlsx"):
        read_table(path)


def test_repeated_names_are_numbered(text_file):
    assert read_table(text_file(CSV.replace("a,b", "a,a"))).names == ["a", "a (2)", "y"]


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a short file take the path of a long one."""
    monkeypatch.setattr(text, "_HEAD_CHARACTERS", 3000)
    monkeypatch.setattr(text, "_BATCH_CHARACTERS", 3000)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), (" ", ".")])
def test_a_long_file_reads_like_a_short_one(text_file, delimiter, mark):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "code": [f"{i:05}" for i in range(400)],
            "site": random.choice(["north", 'a "b", c'], 400),
            "x": np.where(random.random(400) < 0.1, np.nan, random.normal(size=400).round(4)),
            "y": random.choice([1e300, 1e-300, 0.125], 400),
        }
    )
    content = frame.to_csv(sep=delimiter, decimal=mark, index=False, na_rep="NA") + "\nEnd\n"
    cells = read_table(text_file(content)).cells()
    pd.testing.assert_frame_equal(cells, frame.set_axis(range(2, 402)), check_dtype=False, rtol=1e-15, atol=0)


@pytest.mark.usefixtures("small_batches")
def test_a_gap_deep_in_a_single_column_keeps_its_row(text_file):
    values = read_table(text_file("y\n" + "1.5\n2.5\n" * 900 + "NA\n3.5\n")).column("y").numbers()
    np.testing.assert_array_equal(values[-3:], [2.5, np.nan, 3.5])


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("typo", ["1.2.3", "inf"])
def test_a_typo_deep_in_a_long_file_is_named(text_file, typo):
    rows = [f"{i}.5,{typo if i == 900 else i % 7}\n" for i in range(1000)]
    with pytest.raises(InputError, match=f"Row 902, column 'y'.*'{typo}'"):
        read_table(text_file("x,y\n" + "".join(rows))).column("y").numbers()


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_no_digit_is_lost_in_a_long_file(tmp_path, delimiter, mark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 2)) * 10.0 ** rng.integers(-12, 12, (12_000, 2))
    lines = [delimiter.join(repr(value).replace(".", mark) for value in row) for row in values.tolist()]
    (tmp_path / "long.csv").write_text("\n".join([f"a{delimiter}b", *lines]))
    columns = read_table(tmp_path / "long.csv").columns
    np.testing.assert_array_equal(np.column_stack([column.numbers() for column in columns]), values)
