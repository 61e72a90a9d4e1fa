"""The command, the estimators, a loaded model and the NumPy export read a column alike."""

import runpy

import numpy as np
import pandas as pd
import pytest

from bptorch import BPRegressor, load
from bptorch.errors import InputError

pytestmark = pytest.mark.slow

QUICK = {"patience": 20, "prune": "none"}


@pytest.fixture
def x(wavy):
    return wavy()[0]


@pytest.fixture
def agreed_predictions(command):
    """Returns a saved model's predictions, after checking that the command, Python and the export agree."""

    def predict(path, frame):
        frame.to_csv("new.csv", index=False)
        command("predict", f"model={path}", "data.path=new.csv", "out=out.csv", "overwrite=true")
        command("export", f"model={path}", "out=exported.py", "overwrite=true")
        expected = pd.read_csv("out.csv").filter(like="predicted_").iloc[:, 0]
        for rows in (frame, pd.read_csv("new.csv")):
            np.testing.assert_allclose(load(path).predict(rows), expected)
            np.testing.assert_allclose(runpy.run_path("exported.py")["predict"](rows), expected)
        return expected

    return predict


@pytest.mark.parametrize(
    "levels", [pd.Categorical([1.0, 2.0, 2.5]), pd.Categorical([1, 2, 3]), [True, False], ["NA", "EU", "AS"]]
)
def test_an_estimator_learns_any_kind_of_levels(agreed_predictions, x, levels):
    codes = np.arange(len(x)) % len(levels)
    x, y = x.assign(level=pd.Series(levels)[codes].array), 5.0 * (codes == 1)
    fitted = BPRegressor(**QUICK).fit(x, y)
    assert fitted.score(x, y) > 0.99
    fitted.save("model.safetensors")
    rows = x[codes > 0] if "NA" in list(levels) else x  # pandas would read NA as missing
    np.testing.assert_allclose(agreed_predictions("model.safetensors", rows), fitted.predict(rows))


@pytest.mark.parametrize("constant", [7.0, "same", np.nan])
def test_a_constant_column_has_no_effect_and_keeps_its_place(wavy, agreed_predictions, x, constant):
    y = wavy()[1].y
    wide = x.assign(fixed=constant)[["a", "fixed", "b", "c"]]
    fitted = BPRegressor(**QUICK).fit(wide, y)
    expected = BPRegressor(**QUICK).fit(x, y).predict(x)
    fitted.save("model.safetensors")
    np.testing.assert_allclose(agreed_predictions("model.safetensors", wide.assign(fixed=9.5)), expected)
    np.testing.assert_allclose(load("model.safetensors").predict(wide.to_numpy()), expected)


def test_categories_are_matched_alike(train, agreed_predictions, x):
    metal = np.where(x.a > 0, "nickel", "iron")
    x.assign(metal=metal, y=5.0 * (metal == "nickel") + x.b).to_csv("table.csv", index=False)
    train("run")
    rows = pd.DataFrame(
        {"a": 0, "b": 0, "c": 0, "metal": ["nickel", "Nickel.", " ＮＩＣＫＥＬ ", "n/a", None, "iron"]}
    )
    predicted = agreed_predictions("run", rows).tolist()
    assert predicted[0] == predicted[1] == predicted[2] > predicted[3] == predicted[4] > predicted[5]


def test_a_date_is_a_number_of_days_and_only_where_training_had_one(train, agreed_predictions, x):
    table = x.assign(day=pd.date_range("2024-01-01", periods=len(x)), y=np.arange(len(x)) + x.a)
    table.to_csv("table.csv", index=False)
    train("run", "data.inputs=[day,a]")
    np.testing.assert_allclose(agreed_predictions("run", table), table.y, atol=10)
    with pytest.raises(InputError, match=r"column 'a'.*is a date"):
        load("run").predict(table.assign(a=table.day))


@pytest.mark.parametrize("dates", [lambda days: days[::-1], lambda days: days[np.arange(len(days)) // 2]])
def test_a_forecast_ignores_the_dates_that_training_dropped(train, command, dates):
    days = dates(pd.date_range("2024-01-01", periods=80))
    pd.DataFrame({"date": days, "y": np.sin(np.arange(80))}).to_csv("table.csv", index=False)
    train("run", "data.lags=3", "data.test_fraction=0", "data.drop=date")
    command("predict", "model=run", "data.path=table.csv", "out=out.csv")
    np.testing.assert_allclose(
        pd.read_csv("out.csv").predicted_y[3:], pd.read_csv("run/predictions.csv").predicted_y
    )


def test_a_forecast_is_ordered_by_the_column_that_ordered_training(train, command):
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=80), "y": np.sin(np.arange(80))})
    table.to_csv("table.csv", index=False)
    train("run", "data.lags=3", "data.test_fraction=0")
    table.insert(0, "checked", table.date.to_numpy()[::-1])
    table[::-1].to_csv("new.csv", index=False)
    command("predict", "model=run", "data.path=new.csv", "out=out.csv")
    np.testing.assert_allclose(
        pd.read_csv("out.csv").predicted_y[3:], pd.read_csv("run/predictions.csv").predicted_y
    )
