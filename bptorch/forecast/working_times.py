"""The times at which a series has values, where it skips weekends or nights."""

import numpy as np
import pandas as pd

_MINUTE, _DAY = np.timedelta64(1, "m"), np.timedelta64(1, "D")
_MOST_TICKS = 20  # for each time of the series


def first_week(times: np.ndarray) -> pd.DatetimeIndex | None:
    """In the series' step, on its own weekdays and hours. None unless it keeps to a step of a day or less."""
    if times.dtype.kind != "M" or len(times) < 3:
        return None
    step, span = pd.Series(np.diff(times)).mode().to_numpy()[0], times[-1] - times[0]
    if not _MINUTE <= step <= _DAY or _DAY % step or ((times - times[0]) % step).any():
        return None
    if span / step > _MOST_TICKS * len(times):
        return None
    seen, ticks = pd.DatetimeIndex(times), pd.DatetimeIndex(times[0] + step * np.arange(7 * _DAY // step))
    used = np.isin(ticks.day_of_week, seen.day_of_week) | (span < 14 * _DAY and not _skips_weekends(seen))
    return ticks[used & (np.isin(ticks - ticks.normalize(), seen - seen.normalize()) | (span < 2 * _DAY))]


def working_times(times: np.ndarray, later: int = 0) -> np.ndarray | None:
    """Week after week, from the series' start to so many steps past its end."""
    if (week := first_week(times)) is None:
        return None
    weeks = np.arange((times[-1] - times[0]) // (7 * _DAY) + later // len(week) + 2)
    every = (week.to_numpy(times.dtype) + 7 * _DAY * weeks[:, None]).ravel()
    return every[: np.searchsorted(every, times[-1]) + 1 + later]


def _skips_weekends(seen: pd.DatetimeIndex) -> bool:
    return bool((seen.day_of_week < 5).all() and (np.diff(seen.day_of_week) < 0).any())
