"""Forecasts. Each value of ``sales`` is 100.5 plus its place in time, so a value identifies its day."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.splits import cross_validation
from bptorch.errors import InputError
from bptorch.forecast.steps import naive_steps

DAYS = pd.date_range("2024-01-01", periods=40)


@pytest.fixture
def series():
    steps = np.arange(40)
    return pd.DataFrame(
        {"date": DAYS, "price": steps + 0.5, "sky": ["sun", "rain"] * 20, "sales": steps + 100.5}
    )


@pytest.mark.parametrize("horizon", [1, 3])
def test_windows_end_a_horizon_before_their_target(load, series, horizon):
    dataset = load(series, lags=4, horizon=horizon, inputs="price", test_last=5)
    now = np.arange(3 + horizon, 40 + horizon)
    expected = {
        f"{name} (t-{back})": list(now - back + start)
        for name, start in (("sales", 100.5), ("price", 0.5))
        for back in range(horizon, horizon + 4)
    }
    assert dataset.inputs.to_dict("list") == expected
    np.testing.assert_array_equal(dataset.targets["sales"], np.where(now < 40, now + 100.5, np.nan))
    assert list(naive_steps(dataset, np.arange(len(now)))["last_value"][:, -1, 0]) == list(
        now - horizon + 100.5
    )
    assert list(dataset.split) == ["train"] * (32 - horizon) + ["test"] * 5 + ["unlabelled"] * horizon


def test_other_columns_are_inputs_only_when_named(load, series):
    assert list(load(series, lags=1).inputs) == ["sales (t-1)"]
    assert list(load(series, lags=1, inputs="sky").inputs["sky (t-1)"]) == list(series["sky"])


def test_a_test_fraction_takes_the_latest_rows(load, series):
    assert list(load(series, lags=10, test_fraction=0.2).rows("test")) == list(range(24, 30))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y", "%Y年%m月%d日", "%Y%m%d"])
@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_rows_are_put_in_order_by_their_dates(load, series, form, order):
    given = series.assign(date=[day.strftime(form) for day in DAYS])
    given = given[::-1] if order == "newest first" else given.sample(frac=1, random_state=0)
    dataset, expected = load(given, lags=2, test_last=5), load(series, lags=2, test_last=5)
    np.testing.assert_array_equal(dataset.inputs, expected.inputs)
    assert list(dataset.split) == list(expected.split)
    assert "put in order by 'date'" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("name", "times", "following"),
    [
        ("date", DAYS, ["2024-02-10", "2024-02-11"]),
        ("date", pd.bdate_range("2024-01-01", periods=40), ["2024-02-26", "2024-02-27"]),
        ("date", pd.date_range("2020-01-31", periods=40, freq="ME"), ["2023-05-31", "2023-06-30"]),
        ("month", pd.period_range("2020-01", periods=40, freq="M"), ["2023-05", "2023-06"]),
        ("year", range(1980, 2020), [2020, 2021]),
        ("time (s)", np.arange(40) / 10, [4, 4.1]),
    ],
)
def test_the_forecast_continues_the_dates(load, series, name, times, following):
    frame = pd.DataFrame({name: times, "sales": series["sales"]})[::-1]
    assert list(load(frame, lags=2, horizon=2).cells[name][-2:]) == following


def test_year_and_month_columns_order_the_rows_together(load, series):
    frame = pd.DataFrame({"month": np.arange(40) % 12 + 1, "year": 2020 + np.arange(40) // 12})
    dataset = load(frame.assign(sales=series["sales"])[::-1], lags=1)
    assert list(dataset.inputs["sales (t-1)"]) == list(series["sales"])


def test_a_gap_in_the_series_keeps_its_step(load, series):
    series.loc[10, "sales"] = np.nan
    dataset = load(series, lags=1)
    assert dataset.split[9] == "unlabelled"
    assert dataset.inputs.iloc[10, 0] == 110.5  # the day before, and the rise of a week earlier
    assert naive_steps(dataset, np.array([10]))["last_value"].item() == 109.5
    pd.testing.assert_frame_equal(
        *(loaded.inputs.reset_index(drop=True) for loaded in (dataset, load(series.drop(10), lags=1)))
    )


def test_uneven_steps_are_pointed_out(load, series):
    assert "uneven" in " ".join(load(series.drop([*range(10, 20)]), lags=1).notes)


def test_a_test_file_continues_the_series(load, save, series):
    dataset = load(series[:30], lags=3, test_path=save(series[30:][::-1], "test.csv"))
    expected = load(series, lags=3, test_last=10)
    np.testing.assert_array_equal(dataset.inputs, expected.inputs)
    assert list(dataset.split) == list(expected.split)
    with pytest.raises(InputError, match="must follow the training rows"):
        load(series[10:], lags=3, test_path=save(series[:10], "test.csv"))


def test_the_test_rows_change_nothing_about_the_training_rows(load, series):
    changed = series.copy()
    changed.loc[30:, ["price", "sky", "sales"]] = [-1.0, "SUN", 1e6]
    first, second = (load(frame, lags=3, inputs="[price,sky]", test_last=10) for frame in (series, changed))
    for part in ("inputs", "targets"):
        pd.testing.assert_frame_equal(*(getattr(d, part).iloc[d.rows("train")] for d in (first, second)))


def test_cross_validation_never_trains_on_the_future(load, series):
    dataset = load(series, lags=2, horizon=3)
    for fit, held in cross_validation(dataset, 3, seed=0):
        assert dataset.targets["sales"].iloc[fit].max() <= dataset.inputs["sales (t-3)"].iloc[held].min()


def test_refusals(load, series):
    with pytest.raises(InputError, match=r"Too few rows.*data\.lags=38"):
        load(series, lags=38)
    series.loc[5, "date"] = DAYS[4]
    with pytest.raises(InputError, match=r"Row 7.*more than once.*data\.drop=date"):
        load(series, lags=2)
    assert len(load(series, lags=2, drop="date").inputs) == 39
