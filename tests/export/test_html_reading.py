"""One table of cases for the two readers of cells: that of ``predict``, and that of the profiler page."""

import numpy as np
import pandas as pd
import pytest

from bptorch import train
from bptorch.errors import InputError
from bptorch.inference.tables import predict_table

pytestmark = pytest.mark.slow

NAN = np.nan
USUAL = {
    "x": "3",
    "P (kPa)": "100",
    "moisture": "40%",
    "Cr (%)": "1e-1",
    "yield (%)": "50",
    "load": "5 kN",
    "grade": "2",
    "flag": "1",
    "day": "2024-02-01",
}
# A column, its cells, and their values; or None where both readers must refuse.
CASES = [
    ("x", ["1.040", "2,5"], [1040, 2.5]),
    ("x", ["4,163", "19,8"], [4.163, 19.8]),
    ("x", ["1,040", "2.5"], [1040, 2.5]),
    ("x", ["1.040", "2"], [1.04, 2]),
    ("x", ["1,040", "2"], None),
    ("x", ["1.234,5", "1 234,5", "-2,5e-3"], [1234.5, 1234.5, -0.0025]),
    ("x", ["2,5", "3,5", "2.25"], None),
    ("x", ["(4.5)", "−3", "５", "2×10^-3", "2x10⁻³", "+7", "8-"], [-4.5, -3, 5, 0.002, 0.002, 7, -8]),
    ("x", ["8.1 ± 0.2", "51.7 (0.4)"], [8.1, 51.7]),
    ("x", ["NA", "1", "؟", "#DIV/0!", "none", "-999"], [NAN, 1, NAN, NAN, NAN, NAN]),
    ("x", ["<0.01", "1"], None),
    ("x", ["inf", "1"], None),
    ("x", ["12.5.3", "1"], None),
    ("x", ["2024Q1"], None),
    ("x", ["true", "false"], None),
    ("P (kPa)", ["120 kPa", "0", "90kPa"], [120, 0, 90]),
    ("P (kPa)", ["5 bar"], None),
    ("P (kPa)", ["120 kPa", "130"], None),
    ("load", ["7 KN", "8 KN"], [7, 8]),
    ("load", ["7"], [7]),
    ("load", ["7 MN"], None),
    ("moisture", ["45%", "4,5 %"], [0.45, 0.045]),
    ("moisture", ["0.45"], [0.45]),
    ("moisture", ["45"], None),
    ("yield (%)", ["45%", "0.5%"], [45, 0.5]),
    ("Cr (%)", ["0.5"], [0.5]),
    ("Cr (%)", ["0.5%"], None),
    ("grade", ["2.0", "2", "ra", "NA", "n/a", "RA.", "ＬＡ", "7"], [0, 0, 3, 2, NAN, 3, 1, -1]),
    ("flag", ["TRUE", "false"], [1, 0]),
    ("day", ["2024-01-31", "2024/2/1 12:00"], [45322, 45323.5]),
    ("day", ["2024-02-30"], None),
    ("day", ["01/02/2024"], None),
]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    count = 60
    table = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, count),
            "P (kPa)": rng.uniform(80, 140, count),
            "moisture": [f"{value:.1f}%" for value in rng.uniform(1, 60, count)],
            "Cr (%)": np.linspace(0, 0.9, count),
            "yield (%)": rng.uniform(0, 90, count),
            "load": [f"{value:.1f} kN" for value in rng.uniform(1, 9, count)],
            "grade": np.resize(["2", "LA", "NA", "RA"], count),
            "flag": rng.integers(2, size=count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(count), "D"),
            "y": rng.normal(size=count),
        }
    )
    overrides = {"model.hidden": [3], "stop.max_epochs": 2, "data.test_fraction": 0, "report.rivals": False}
    return train(table, "y", inputs=list(USUAL), overrides=overrides).model


@pytest.fixture
def both(model, opened, tmp_path):
    """What ``predict`` and the page read from a text: the model's numbers, or None for a refusal."""
    profiler = opened(model)
    on_page = """text => {
        const reading = readPaste(text, 100);
        for (;;) { const { done, value } = reading.next(); if (done) return value.rows; }
    }"""

    def read(text):
        (tmp_path / "rows.tsv").write_text(text, "utf-8")
        shown = profiler.paste(text)
        try:
            found = predict_table(model, tmp_path / "rows.tsv")
        except InputError:
            assert shown is None, text
            return None
        assert shown is not None, (text, profiler.page.text_content("#problem"))
        numbers = model.read(found.inputs)
        np.testing.assert_allclose(profiler.page.evaluate(on_page, text), numbers, rtol=1e-12, err_msg=text)
        np.testing.assert_allclose(
            shown.predicted_y.str.replace(",", ".").astype(float), found.values[:, 0], 1e-5
        )
        return numbers, shown

    return read


def pasted(cells, names=USUAL):
    return pd.DataFrame(USUAL | cells).set_axis(list(names), axis=1).to_csv(sep="\t", index=False)


def test_both_read_each_case_alike(both):
    for name, cells, values in CASES:
        found = both(pasted({name: cells}))
        assert (found is None) == (values is None), (name, cells)
        if found:
            np.testing.assert_allclose(found[0][:, list(USUAL).index(name)], values, err_msg=str(cells))


def test_one_column_shows_the_decimal_mark_of_another_and_of_the_results(both):
    numbers, shown = both(pasted({"x": ["1.040"], "P (kPa)": ["99,5"]}))
    assert numbers[0, :2].tolist() == [1040, 99.5] and "," in shown.predicted_y[0]
    numbers, shown = both(pasted({"x": ["1.040"], "P (kPa)": ["99.5"]}))
    assert numbers[0, :2].tolist() == [1.04, 99.5] and "." in shown.predicted_y[0]


@pytest.mark.parametrize(
    ("heading", "fits"),
    [("p(kpa)", True), ("Ｐ（kPa）", True), ("P", True), ("P (bar)", False), ("Q", False)],
)
def test_both_match_a_heading_alike(both, heading, fits):
    assert (both(pasted({"x": ["1"]}, ["x", heading, *list(USUAL)[2:]])) is not None) == fits


def test_workings_beyond_an_empty_column_do_not_show_the_decimal_mark(both):
    cells = {"x": ["1.040", "2", "3", "4"], "Cr (%)": "0", "": "", "note": ["2,5", "", "", ""]}
    assert both(pasted(cells, [*USUAL, "", ""]))[0][0, 0] == 1.04
