"""Predicting the rows of a user's table, with linear models whose answers are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bptorch.errors import InputError
from bptorch.inference.model import Model
from bptorch.inference.tables import predict_table
from bptorch.model.inputs import fit_inputs
from bptorch.model.part import Layer
from bptorch.model.targets import Targets
from bptorch.model.uncertainty import Uncertainty
from bptorch.model.window import Window


def linear_model(inputs, targets, weight, output="linear", window=None):
    layer = Layer(np.array(weight, dtype=float), np.zeros(len(weight)))
    model = Model.plain(fit_inputs(inputs, scale=False), targets, [[layer]], "tanh", output)
    return replace(model, schema=replace(model.schema, window=window))


@pytest.fixture
def model(trials):
    """yield = heat + 10 time, and 1 more for iron or 1 less for tin."""
    return linear_model(trials.iloc[:, :3], Targets(["yield"], [0], [1]), [[1, 10, 1, -1]])


@pytest.fixture
def new():
    return pd.DataFrame(
        {"heat": [50.0, 60.0, 70.0], "time": [2.0, 3.0, 4.0], "metal": ["iron", "tin", "tin"]}
    )


@pytest.mark.parametrize("rows", [1, 3])
def test_inputs_are_found_by_name_and_other_columns_are_kept(model, save, new, rows):
    given = new.assign(id=["007", "008", "009"], metal=["IRON", "Tin", "tin"]).iloc[:rows, ::-1]
    given = given.rename(columns=str.title)
    frame, *_ = predict_table(model, save(given, sep=";", decimal=","))
    added = {"predicted_yield": [71, 89, 109][:rows], "warning": [""] * rows}
    assert frame.to_dict("list") == given.to_dict("list") | added


def test_a_table_with_no_names_is_taken_in_order(model, save, new):
    frame, notes, *_ = predict_table(model, save(new, header=False))
    assert list(frame["predicted_yield"]) == [71, 89, 109]
    assert "in order: heat, time, metal" in notes[-1]
    with pytest.raises(InputError, match="2 columns and no names"):
        predict_table(model, save(new[["heat", "time"]], header=False))


def test_a_missing_or_repeated_column_is_named(model, save, new):
    with pytest.raises(InputError, match="needs 'time'"):
        predict_table(model, save(new.drop(columns="time")))
    with pytest.raises(InputError, match="'time' stands more than once"):
        predict_table(model, save(new[["heat", "time", "time", "metal"]]))


@pytest.mark.parametrize(
    ("column", "cell", "warning"),
    [
        ("heat", 500, "outside the training range: heat"),
        ("time", None, "missing, filled with the average: time"),
        ("metal", "gold", "unseen category, taken as missing: 'gold' in metal"),
    ],
)
def test_an_unfamiliar_row_is_predicted_with_a_warning(model, save, new, column, cell, warning):
    new.loc[1, column] = cell
    frame, notes, *_ = predict_table(model, save(new))
    assert list(frame["warning"]) == ["", warning, ""]
    assert np.isfinite(frame["predicted_yield"]).all()
    assert "in 1 row" in notes[-1]


@pytest.mark.parametrize("cell", ["hot", "inf"])
def test_a_bad_number_is_named(model, save, new, cell):
    with pytest.raises(InputError, match=f"Row 3, column 'heat'.*'{cell}'"):
        predict_table(model, save(new.assign(heat=["50", cell, "70"])))


def test_units_in_the_cells_are_pointed_out(model, save, new):
    frame, notes, *_ = predict_table(model, save(new.assign(heat=["50 F", "60 F", "70 F"])))
    assert list(frame["predicted_yield"]) == [71, 89, 109]
    assert "heat (F)" in notes[-1]


def test_intervals(model, save, new):
    model = replace(model, uncertainty=Uncertainty(np.arange(1.0, 20)[:, None]))
    frame, *_ = predict_table(model, save(new))
    expected = {"predicted_yield": 71, "lower_90_yield": 53, "upper_90_yield": 89, "warning": ""}
    assert frame.iloc[0, 3:].to_dict() == expected
    assert predict_table(model, save(new), level=0.5)[0]["upper_50_yield"].iloc[0] == 81
    for level in (None, 0.99):  # 19 residuals are too few for 99%
        assert list(predict_table(model, save(new), level=level)[0])[3:] == ["predicted_yield", "warning"]


def test_classes_come_with_probabilities(trials, save, new):
    classes = Targets.of_classes(pd.Series(["pass", "fail"], name="result"), "softmax")
    model = linear_model(trials[["metal"]], classes, [[-1, 1], [1, -1]], "softmax")
    frame, *_ = predict_table(model, save(new))
    assert list(frame["predicted_result"]) == ["pass", "fail", "fail"]
    np.testing.assert_allclose(frame["probability_pass"] + frame["probability_fail"], 1)


def test_a_given_column_is_never_overwritten(model, save, new):
    frame, *_ = predict_table(model, save(new.assign(predicted_yield=1.5, Warning="old")))
    assert list(frame)[3:] == ["predicted_yield", "Warning", "predicted_yield_2", "warning_2"]


def test_a_forecast_runs_past_the_end_of_the_file(save):
    lags = pd.DataFrame({"sales (t-2)": [0.0, 99.0], "sales (t-3)": [0.0, 99.0]})
    model = linear_model(lags, Targets(["sales"], [0], [1]), [[3, -2]], window=Window(2, 2, ["sales"]))
    history = pd.DataFrame({"year": [2024, 2023, 2022, 2021], "sales": [40, 30, 20, 10]})
    frame, *_ = predict_table(model, save(history))
    assert list(frame["year"]) == list(range(2021, 2027))
    np.testing.assert_array_equal(frame["predicted_sales"], [np.nan, np.nan, np.nan, 40, 50, 60])
    with pytest.raises(InputError, match="last 2 values"):
        predict_table(model, save(history[:1]))
