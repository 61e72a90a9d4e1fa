"""What a column's cells are read as."""

import numpy as np
import pytest

from bptorch.errors import InputError
from bptorch.tables.reading import read_table


@pytest.fixture
def column(text_file):
    def read(cells, delimiter="\t"):
        rows = [f"{i}{delimiter}{cell}\n" for i, cell in enumerate(cells)]
        return read_table(text_file(f"n{delimiter}x\n" + "".join(rows))).column("x")

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1 234,5", "1'000", "7"], [1234.5, 1000, 7]),
        (["−1.5", "(2.5)", "3.5-"], [-1.5, -2.5, -3.5]),
        (["$1.50", "-$2.00", "$3"], [1.5, -2, 3]),
        (["5%", "12.5 %", "0"], [0.05, 0.125, 0]),
        (["3d", "7d", "28d"], [3, 7, 28]),
        (['2"', '4"', '6"'], [2, 4, 6]),
        (["1.5×10^-3", "2x10^4", "2.5×10⁻²"], [1.5e-3, 2e4, 2.5e-2]),
        (["1e5", "2.5E-3", ".5"], [1e5, 2.5e-3, 0.5]),
        (["1.7e308", "-1e300", "1e-300"], [1.7e308, -1e300, 1e-300]),
        (["1000000000.00001", "1000000000.00002"], [1000000000.00001, 1000000000.00002]),
        (["1.5", "NA", "", "#DIV/0!", "-", "none", "2.5"], [1.5, *[np.nan] * 5, 2.5]),
    ],
)
def test_numbers(column, cells, values):
    read = column(cells)
    assert read.kind() == "number"
    np.testing.assert_array_equal(read.numbers(), values)


@pytest.mark.parametrize(
    "typo", ["12.5.3", "<0.01", "about 4", "4,5", "4.5 kPa", "inf", "-Infinity", "1e400"]
)
def test_a_typo_among_numbers_is_named(column, typo):
    read = column(["1.5", "2.5", "3.25", typo, "5.5", "6.5"])
    assert read.kind() == "number"
    with pytest.raises(InputError, match=f"Row 5, column 'x'.*'{typo}'"):
        read.numbers()


def test_two_units_are_not_mixed(column):
    with pytest.raises(InputError, match=r"'250 kPa'.*have 'MPa'"):
        column(["1.5 MPa", "2.5 MPa", "250 kPa", "3.5 MPa"]).numbers()


@pytest.mark.parametrize(("cells", "delimiter"), [(["1,234", "2,500"], "\t"), (["1.234", "2.500"], ";")])
def test_an_ambiguous_decimal_mark_is_not_guessed(column, cells, delimiter):
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        column(cells * 2, delimiter).numbers()


@pytest.mark.parametrize(
    "levels",
    [
        ["304", "316L", "316"],
        ["1", "2", "3+"],
        ["RT", "50", "80"],
        ["1:5", "1:10", "1:20"],
        ["-", "+"],
        ["none", "Na", "K"],
    ],
)
def test_levels_are_categories(column, levels):
    read = column(levels * 4)
    assert read.kind() == "text"
    assert list(read.words()) == levels * 4


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31-Jan-2024", "1-Feb-2024"],
        ["January 31, 2024", "February 1, 2024"],
        ["2024年1月31日", "2024年2月1日"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01T00:00:00Z"],
    ],
)
def test_dates(column, cells):
    assert list(column(cells).measurements()) == [45322, 45323]


def test_an_ambiguous_date_is_not_guessed(column):
    with pytest.raises(InputError, match="day or its month first"):
        column(["01/02/2024", "03/04/2024"]).measurements()


def test_codes_are_written_back_as_given(column):
    assert list(column(["007", "012", "130"]).shown()) == ["007", "012", "130"]
