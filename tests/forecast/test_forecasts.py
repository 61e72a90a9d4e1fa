"""Whole forecasts of made-up series whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from lightning import Trainer

from bptorch import BPModule, TableData, load, train
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.forecast.seasons import season_of

pytestmark = pytest.mark.slow

TIMES = np.arange(132)
SEASON = np.sin(TIMES * np.pi / 6) + 0.5 * (TIMES % 12 == 11)
NOISE = np.random.default_rng(0).normal(size=len(TIMES))


def monthly(values, **others):
    return pd.DataFrame({**others, "y": values}, pd.date_range("2010-01", periods=len(values), freq="MS"))


def run(frame, lags="auto", **data):
    return train(
        frame,
        overrides={"data.lags": lags, "report.rivals": False}
        | {f"data.{key}": value for key, value in data.items()},
    )


@pytest.fixture(scope="module")
def growing():
    values = 100 * np.exp(0.015 * TIMES + 0.2 * SEASON + 0.02 * NOISE)
    return monthly(values[:120]), values[120:], run(monthly(values[:120]), horizon=12)


def test_every_step_follows_growth_and_a_multiplicative_season(growing):
    frame, truth, found = growing
    coming = load(found.model.to_bytes()).forecast(frame.y)[-12:]
    np.testing.assert_allclose(coming.predicted_y, truth, rtol=0.07)
    assert (
        (coming.lower_90_y < truth) & (truth < coming.upper_90_y)
    ).mean() > 0.8 and found.model.uncertainty.relative
    assert coming.date.tolist() == list(pd.date_range("2020-01", periods=12, freq="MS"))
    np.testing.assert_allclose(found.predictions[-12:].filter(regex="_y$"), coming.filter(regex="_y$"))


def test_the_latest_value_counts_and_a_window_is_enough(growing):
    frame, _, found = growing
    usual = found.model.forecast(frame).predicted_y[-12:].to_numpy()
    halved = frame.assign(y=np.where(np.arange(120) > 108, frame.y / 2, frame.y))
    assert found.model.forecast(halved).predicted_y.iloc[-12] < 0.85 * usual[0]
    np.testing.assert_allclose(
        found.model.forecast(frame[-found.model.window.lags :]).predicted_y[-12:], usual
    )
    with pytest.raises(InputError, match="needs a column of dates"):
        found.model.forecast(frame.y.to_numpy())


def test_scores_are_by_step_and_test_is_the_last(growing):
    metrics = growing[2].metrics
    assert [scores["step"] for scores in metrics["steps"]] == list(range(1, 13))
    assert metrics["steps"][-1]["rmse"] == pytest.approx(metrics["test"]["rmse"])
    y = growing[0].y
    rows = metrics["test"]["rows"]
    assert metrics["baselines"]["last_season"]["mae"] == pytest.approx(y.diff(12).abs()[-rows:].mean())
    assert metrics["steps"][0]["baselines"]["last_value"]["mae"] == pytest.approx(
        y.diff().abs()[-rows - 11 : -11].mean()
    )
    assert "Each step" in growing[2]._repr_html_() and not growing[2]._report.failures


def test_an_export_gives_the_full_horizon_first(growing):
    frame = growing[0]
    model = run(frame, 14, horizon=3, test_fraction=0).model
    names = {}
    exec(export(model, "numpy"), names)
    lags = {f"y (t-{back + 3})": frame.y.iloc[-1 - back] for back in range(14)}
    coming = model.forecast(frame).predicted_y[-3:].to_numpy()
    np.testing.assert_allclose(names["predict"](lags)[0], coming[[2, 0, 1]])
    np.testing.assert_allclose(model.predict(pd.DataFrame([lags])), coming[2:])


@pytest.mark.parametrize("origin", [99, 108])
def test_nothing_after_an_origin_changes_its_scored_forecast(origin):
    frame = monthly(50 + 5 * SEASON[:120] + NOISE[:120].cumsum(), other=NOISE[12:], price=NOISE[6:126])
    frame.iloc[[97, 100, 108], 2] = np.nan
    changed = frame.copy()
    changed.iloc[origin + 1 :, [0, 2]] = np.random.default_rng(1).normal(-500, 300, (119 - origin, 2))
    changed = changed.mask(frame.isna())  # so that the same rows are the last 16 with values
    settings = {"horizon": 4, "test_last": 16, "inputs": "other", "known": "price"}
    first, second = (run(table, **settings).predictions.set_index("date") for table in (frame, changed))
    row = str(frame.index[origin + 4].date())
    assert first.split[row] == "test" and first.split[:row].eq("test").sum() == (1 if origin == 99 else 9)
    pd.testing.assert_series_equal(*(table.filter(regex="_y$").loc[row] for table in (first, second)))


def test_the_saved_model_is_trained_on_a_late_rise():
    frame = monthly(np.where(TIMES < 114, 100, 160) + 3 * NOISE)
    assert run(frame, 12).predictions.predicted_y.iloc[-1] == pytest.approx(160, abs=7)


def test_a_gap_near_the_end_is_filled_from_before_it():
    values = 100 + 2 * TIMES + 10 * SEASON + NOISE
    frame = monthly(np.where(TIMES == 129, np.nan, values)[:131])
    assert run(frame, 12).predictions.predicted_y.iloc[-1] == pytest.approx(values[-1], abs=5)


def test_known_values_are_used_as_far_as_they_are_given():
    price = np.random.default_rng(2).uniform(1, 2, 66)
    truth = 20 - 8 * price + 0.1 * NOISE[:66]
    frame = monthly(np.where(TIMES[:66] < 60, truth, np.nan), price=price)
    found = run(frame, horizon=6, known="price")
    np.testing.assert_allclose(found.predictions.predicted_y[-6:], truth[-6:], atol=0.4)
    with pytest.warns(UserWarning, match="no forecast from step 5 on, as it needs price"):
        short = found.model.forecast(frame[:-2])[-6:]
    np.testing.assert_allclose(short.predicted_y, [*found.predictions.predicted_y[-6:-2], np.nan, np.nan])
    assert short.warning.str.contains("needs price").tolist() == [False] * 4 + [True] * 2
    assert "later values of price are not used" in str(run(frame, 3, inputs="price"))


def test_the_networks_learn_what_no_linear_model_can():
    values = [0.3]
    for _ in range(250):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    metrics = run(pd.DataFrame({"y": values}), 3).metrics
    assert metrics["test"]["rmse"] < 0.1 * metrics["baselines"]["linear"]["rmse"]


def test_another_series_may_lead_the_target():
    frame = monthly(10 + 3 * np.roll(NOISE, 2) + 0.1 * NOISE[::-1], lead=NOISE)
    assert run(frame, 4, horizon=2, inputs="lead").metrics["test"]["r2"] > 0.95


@pytest.mark.parametrize("turned", [False, True])
def test_years_by_months_are_one_series(tmp_path, turned):
    values = (100 + 20 * SEASON + NOISE).round(1)
    months = pd.date_range("2000", periods=12, freq="MS").strftime("%B")
    table = pd.DataFrame(np.where(TIMES < 128, values, np.nan).reshape(-1, 12), range(2001, 2012), months)
    (table.T if turned else table.assign(Total=table.sum(axis=1))).to_csv(
        tmp_path / "a.csv", index_label="when"
    )
    found = run(tmp_path / "a.csv", 12, test_fraction=0)
    assert found.predictions.value[:-1].tolist() == values[12:128].tolist()
    assert found.model.forecast(tmp_path / "a.csv").month.iloc[-1] == "2011-09"


@pytest.mark.parametrize(
    ("step", "count", "season"),
    [
        ("QS", 40, 4),
        ("W", 200, 52),
        ("B", 60, 5),
        ("D", 60, 7),
        ("h", 200, 24),
        ("h", 1100, 168),
        ("YS", 60, 1),
    ],
)
def test_the_season_follows_from_the_dates(step, count, season):
    assert season_of(pd.date_range("2000", periods=count, freq=step).to_numpy(), np.zeros(count)) == season


def test_without_dates_it_follows_from_the_values():
    assert season_of(None, 4 * SEASON + NOISE + TIMES) == 12 and season_of(None, NOISE.cumsum()) == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"solver": "auto"},
        {"solver": "lm"},
        {"model.combine": "distil"},
        {"data.select_inputs": True},
        {"model.hidden": "search"},
    ],
)
def test_any_way_of_fitting_makes_a_forecast(overrides):
    frame = monthly(50 + 5 * SEASON[:60] + 0.3 * NOISE[:60])
    data = {"data.lags": 13, "data.horizon": 2, "data.test_fraction": 0, "stop.max_epochs": 5}
    coming = load(train(frame, overrides=data | overrides).model.to_bytes()).forecast(frame).predicted_y[-2:]
    np.testing.assert_allclose(coming, 50 + 5 * SEASON[60:62], atol=1.5)


def test_a_module_forecasts_in_a_users_trainer():
    frame = monthly(50 + 5 * SEASON[:80] + 0.3 * NOISE[:80])
    module = BPModule(hidden=[3])
    data = TableData(frame, lags=13, horizon=2)
    trainer = Trainer(max_epochs=3, logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert trainer.test(module, data)[0]["test_rmse"] < 1
    np.testing.assert_allclose(
        module.to_model().forecast(frame).predicted_y[-2:], 50 + 5 * SEASON[80:82], atol=1.5
    )


def daily(values, times=None, **others):
    times = pd.date_range("2022-01-03", periods=len(values)) if times is None else times
    return pd.DataFrame({"date": times, **others, "y": values})


def ahead(frame, steps, **data):
    return run(frame, horizon=steps, test_fraction=0, **data).model.forecast(frame)[-steps:]


def test_a_yearly_cycle_in_daily_values_is_followed():
    values = 10 * np.sin(np.arange(1_410) * 2 * np.pi / 365.25)
    found = ahead(daily(values[:1_320] + np.random.default_rng(0).normal(size=1_320)), 90)
    np.testing.assert_allclose(found.predicted_y, values[1_320:], atol=2.5)


def test_an_outlier_is_named_and_does_not_move_the_forecast():
    frame = daily(np.where(TIMES == 129, -999, 100 + NOISE))
    found = run(frame, horizon=7, test_fraction=0)
    assert "y = -999" in " ".join(found.metrics["notes"])
    np.testing.assert_allclose(found.predictions.predicted_y[-7:], 100, atol=1.5)


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2022-01-03", periods=137),
        pd.bdate_range("2022-01-03", periods=137, freq="C", weekmask="1111110"),
        pd.date_range("2022-01-03 09:00", periods=137, freq="bh"),
    ],
)
def test_weekends_nights_and_holidays_keep_the_steps_in_place(times):
    values = 50.0 + 9 * (times.day_of_week if times.hour.nunique() == 1 else times.hour).to_numpy()
    found = ahead(daily(values[:132] + NOISE, times[:132]).drop([40, 128]), 5)
    assert found.date.tolist() == list(times[132:])
    np.testing.assert_allclose(found.predicted_y, values[132:], atol=2.5)


@pytest.mark.parametrize("mark", ["closed", 1.0])
def test_an_empty_cell_among_events_means_none(mark):
    closed = TIMES % 13 == 0
    values = np.where(TIMES < 129, 100 - 50 * closed + NOISE, np.nan)
    found = ahead(
        daily(values, event=[mark if is_closed else None for is_closed in closed]), 3, known="event"
    )
    np.testing.assert_allclose(found.predicted_y, [100, 50, 100], atol=3)


def test_years_and_months_in_two_columns_are_dates():
    frame = pd.DataFrame({"year": 2000 + TIMES // 12, "month": TIMES % 12 + 1, "y": 20 * SEASON + NOISE})
    found = ahead(frame[:35].drop(20), 2)
    assert found[["year", "month"]].to_numpy().tolist() == [[2002, 12], [2003, 1]]
    np.testing.assert_allclose(found.predicted_y, 20 * SEASON[35:37], atol=4)


def test_hours_with_a_time_zone_pass_midnight_and_the_change_of_the_clocks():
    times = pd.date_range("2023-10-26", periods=132, freq="h", tz="Europe/Berlin")
    assert run(daily(NOISE, times), test_fraction=0).model.window.season == 24
