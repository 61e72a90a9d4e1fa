"""The regular times that a series follows: even steps, months, or working days and hours."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from bptorch.names import fold

_MINUTE, _DAY = np.timedelta64(1, "m"), np.timedelta64(1, "D")
_PARTS = {"month|月": 1, "quarter|季度": 3}  # of a year, with their months
_MOST_TICKS = 20  # the most regular steps in the span of a series, per time that it has


def commonest_step(times: np.ndarray) -> Any:
    return pd.Series(np.diff(times)).mode().to_numpy()[0]


def first_week(times: np.ndarray) -> pd.DatetimeIndex | None:
    """The times of the series' first week, on only the weekdays and hours that the series uses.

    None unless the series has a regular step of a day or less.
    """
    if times.dtype.kind != "M" or len(times) < 3:
        return None
    step = commonest_step(times)
    span = times[-1] - times[0]
    if not _MINUTE <= step <= _DAY or _DAY % step or ((times - times[0]) % step).any():
        return None
    if span / step > _MOST_TICKS * len(times):
        return None
    seen = pd.DatetimeIndex(times)
    ticks = pd.DatetimeIndex(times[0] + step * np.arange(7 * _DAY // step))
    used = np.isin(ticks.day_of_week, seen.day_of_week) | (span < 14 * _DAY and not _skips_weekends(seen))
    return ticks[used & (np.isin(ticks - ticks.normalize(), seen - seen.normalize()) | (span < 2 * _DAY))]


def working_times(times: np.ndarray, later: int = 0) -> np.ndarray | None:
    """The times of ``first_week``, repeated from the series' start to ``later`` steps past its end."""
    if (week := first_week(times)) is None:
        return None
    weeks = np.arange((times[-1] - times[0]) // (7 * _DAY) + later // len(week) + 2)
    every = (week.to_numpy(times.dtype) + 7 * _DAY * weeks[:, None]).ravel()
    return every[: np.searchsorted(every, times[-1]) + 1 + later]


def _skips_weekends(seen: pd.DatetimeIndex) -> bool:
    return bool((seen.day_of_week < 5).all() and (np.diff(seen.day_of_week) < 0).any())


def frequency_of(times: np.ndarray) -> Any:
    """The calendar's step, such as months or working days, if the times follow one."""
    if times.dtype.kind != "M" or len(times) < 3:
        return None
    index = pd.DatetimeIndex(times)
    months = np.unique(np.diff(index.year * 12 + index.month))
    if len(months) == 1 and months[0] > 0 and index.day.nunique() == 1:
        return pd.DateOffset(months=int(months[0]))
    with warnings.catch_warnings(action="ignore"):  # pandas announces a new return type, and both types work
        return pd.infer_freq(index)


def even_times(times: np.ndarray) -> np.ndarray | None:
    """All times from the first to the last in the commonest step, if the times follow it and skip few."""
    index = pd.Index(times)
    monthly = isinstance(index, pd.DatetimeIndex) and (index.day.nunique() == 1 or index.is_month_end.all())
    ticks = (index.year * 12 + index.month).to_numpy() if monthly else times
    step = commonest_step(ticks)
    places = (ticks - ticks[0]) / step if step else np.zeros(len(ticks))
    count = round(places[-1]) + 1
    if not len(times) < count < 2 * len(times) or not np.allclose(places, places.round(), rtol=0, atol=1e-6):
        return None
    if not monthly:
        return times[0] + step * np.arange(count)
    months = pd.offsets.MonthEnd(int(step)) if index.day.nunique() > 1 else pd.DateOffset(months=int(step))
    return pd.date_range(times[0], periods=count, freq=months).to_numpy(times.dtype)


def _months_in(part: str) -> int | None:
    return next((months for name, months in _PARTS.items() if re.match(name, fold(part))), None)


def as_months(years: np.ndarray, parts: np.ndarray, part: str) -> np.ndarray | None:
    """Dates from a column of years, and one of months or quarters."""
    if not (months := _months_in(part)) or not np.isin(parts, np.arange(12 // months) + 1).all():
        return None
    if not np.isin(years, np.arange(1500, 2200)).all():
        return None
    return ((years - 1970) * 12 + (parts - 1) * months).astype("datetime64[M]").astype("datetime64[us]")


def year_and_part(times: np.ndarray, part: str) -> tuple[list[int], list[int]]:
    """The reverse of ``as_months``."""
    dates = pd.DatetimeIndex(times)
    return dates.year.tolist(), ((dates.month - 1) // (_months_in(part) or 1) + 1).tolist()
