"""Written tables open in a spreadsheet as they are."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bptorch.errors import InputError
from bptorch.tables.reading import read_table
from bptorch.tables.writing import guarded, unguarded, write_csv, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'=1", '=HYPERLINK("a")']
HARMLESS = ["-1.5", "+3", "-1e-5", "-5%", "-", "a=b", "'quoted'", "强度"]
FRAME = pd.DataFrame({"=name": FORMULAS + HARMLESS, "y": -np.arange(15) - 0.5})


def test_only_formulas_are_guarded_and_the_guard_comes_off():
    assert [guarded(text) for text in FORMULAS + HARMLESS] == [f"'{text}" for text in FORMULAS] + HARMLESS
    assert [unguarded(guarded(text)) for text in FORMULAS + HARMLESS] == FORMULAS + HARMLESS


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.TSV", "\t")])
def test_text_has_a_byte_order_mark_and_no_formula(tmp_path, name, delimiter):
    write_table(tmp_path / name, FRAME)
    with (tmp_path / name).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    assert header == ["\ufeff'=name", "y"]
    assert rows == [[guarded(text), str(value)] for text, value in FRAME.to_numpy()]


def test_a_workbook_holds_text_as_text(tmp_path):
    write_table(tmp_path / "out.xlsx", FRAME)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=name", *FORMULAS, *HARMLESS]
    ]
    assert [cell.value for cell in sheet["B"][1:]] == list(FRAME["y"])


def test_a_workbook_takes_gaps_infinities_and_control_characters(tmp_path):
    frame = pd.DataFrame({"a": [np.inf, np.nan], "b": pd.array([None, 2], "Int64"), "c": ["x\x07y", ""]})
    write_table(tmp_path / "out.xlsx", frame)
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[1:] == [("inf", None, "x y"), (None, 2, None)]


def test_whole_labels_stay_whole_beside_a_gap(tmp_path):
    write_table(
        tmp_path / "out.csv", pd.DataFrame({"x": [1.5, 2.5], "c": pd.Series([3, np.nan], dtype=object)})
    )
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == ["x,c", "1.5,3", "2.5,"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_written_table_reads_back(tmp_path, name):
    frame = pd.DataFrame({"=1+1": ["=a", "@b", "=a"], "强度": [1e300, -1e-300, 0.1]})
    write_table(tmp_path / name, frame)
    assert read_table(tmp_path / name).cells().to_dict("list") == frame.to_dict("list")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.tsv or \.xlsx"):
        write_table(tmp_path / "out.xls", FRAME)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_every_kind_of_column_reads_back_exactly(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr("bptorch.tables.writing._CHUNK_CELLS", 20)
    frame = pd.DataFrame(
        {
            "a": [0.1 + 0.2, np.nan, 5e-324, -1.7976931348623157e308, 1e16],
            "b": [np.nan, 1e-5, -0.0, 3.0, np.nan],
            "text, quoted": ['a "b", c', None, "null", "two\nlines", "],[\t"],
            "endless": [np.inf, 1.5, -np.inf, np.nan, 0.0],
            "whole": pd.array([1, None, 2**53 + 1, -4, 0], "Int64"),
            "c": np.arange(5) / 7,
            "day": pd.to_datetime(["2024-01-31", None, "2024-02-02", "2024-02-03", "2024-02-04"]),
        }
    )
    write_csv(tmp_path / "out.csv", frame, delimiter)
    options = {"keep_default_na": False, "na_values": [""]}
    found = pd.read_csv(
        tmp_path / "out.csv", sep=delimiter, dtype={"whole": "Int64"}, parse_dates=["day"], **options
    )
    pd.testing.assert_frame_equal(found, frame, check_exact=True)


@pytest.mark.parametrize(
    ("columns", "lines"),
    [
        ({"a": [1.0, np.nan, 2.0]}, ["a", "1.0", '""', "2.0"]),
        ({"a": np.float32([0.1]), "b": [0.1], "c": np.float32([0.3])}, ["a,b,c", "0.1,0.1,0.3"]),
        ({"": pd.Categorical([1, None])}, ['""', "1", '""']),
        ({}, []),
    ],
)
def test_empty_cells_keep_their_rows_and_numbers_their_digits(tmp_path, columns, lines):
    write_csv(tmp_path / "out.csv", pd.DataFrame(columns))
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == lines
