"""A column of new rows, against the unit that it had in training."""

import pandas as pd
import pytest

from bptorch.errors import InputError
from bptorch.tables.column import Column
from bptorch.tables.units import in_unit


def read(name, cell, unit="", span=(1, 50)):
    return in_unit(Column.of(pd.Series([cell], name=name)), unit, *span)[0]


@pytest.mark.parametrize(
    ("name", "cell", "unit"),
    [
        ("t (hours)", "2 h", ""),
        ("Yield (exp)", "2 g", ""),
        ("T (℃)", "2 °C", ""),
        ("p", "2", "kPa"),
        ("p", "2 MPA", "MPa"),
    ],
)
def test_the_same_unit_in_another_spelling(name, cell, unit):
    assert read(name, cell, unit) == 2


@pytest.mark.parametrize(
    ("name", "cell", "unit"),
    [("t (hours)", "2 min", ""), ("p / kPa", "2 bar", ""), ("p", "2 mPa", "MPa"), ("m [g]", "2%", "")],
)
def test_another_unit_is_refused(name, cell, unit):
    with pytest.raises(InputError, match="training had this column in"):
        read(name, cell, unit)


def test_a_percentage_takes_the_scale_of_training():
    assert [read("wet (%)", "20%", span=span) for span in ((5, 30), (0.05, 0.3))] == pytest.approx([20, 0.2])
    assert read("wet", "0.2", "%", (0.05, 0.3)) == 0.2
    with pytest.raises(InputError, match="has no % sign"):
        read("wet", "20", "%", (0.05, 0.3))
