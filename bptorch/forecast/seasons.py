"""A series' season, its calendar, and how many of its last values a forecast needs."""

import numpy as np
import pandas as pd

from bptorch.forecast.calendars import first_week
from bptorch.model.window import CALENDAR

_DAY, _YEAR = np.timedelta64(1, "D"), np.timedelta64(31_557_600, "s")
_LONGEST_SEASON = 400
_LONGEST_LAG = 200


def _step(times: np.ndarray | None) -> np.timedelta64 | None:
    return (
        np.median(np.diff(times))
        if times is not None and times.dtype.kind == "M" and len(times) > 1
        else None
    )


def season_of(times: np.ndarray | None, values: np.ndarray) -> int:
    """The steps in a season, from the dates or else from the values.

    With steps shorter than a day, the season is a day, or a week if the series has six weeks.
    """
    values = pd.Series(values).interpolate().dropna().to_numpy()
    if (
        times is not None
        and times.dtype.kind != "M"
        and len(times) > 1
        and 1500 < times[0] < times[-1] < 2200
    ):
        return int(np.clip(round(1 / np.median(np.diff(times))), 1, max(len(values) // 2, 1)))  # years
    if times is None or (step := _step(times)) is None:
        return _season_from_values(values)
    if (week := first_week(times)) is not None:
        lengths = [len(week) // week.day_of_week.nunique(), len(week)]
    else:
        cycles = [_DAY, 7 * _DAY] if step < _DAY else [7 * _DAY] if step < 2 * _DAY else [_YEAR]
        lengths = [round(cycle / step) for cycle in cycles]
    seasons = [season for season in lengths if 1 < season <= _LONGEST_SEASON]
    seasons = seasons[:1] + [season for season in seasons[1:] if len(values) >= 6 * season]
    if not seasons:
        return 1 if step >= _DAY else _season_from_values(values)
    return seasons[-1] if len(values) > seasons[0] + 2 else 1


def _season_from_values(values: np.ndarray) -> int:
    """The shortest lag at which the differences' autocorrelation has a clear peak.

    The autocorrelation must be high at twice that lag too.
    """
    changes = np.diff(values[-5_000:])
    if len(changes) < 12 or not changes.std():
        return 1
    changes = (changes - changes.mean()) / changes.std()
    autocorrelation = np.correlate(changes, changes, "full")[len(changes) - 1 :] / np.arange(
        len(changes), 0, -1
    )
    lags = np.arange(2, min(len(changes) // 3, _LONGEST_LAG) + 1)
    lags = lags[autocorrelation[lags] > np.maximum(autocorrelation[lags - 1], autocorrelation[lags + 1])]
    scores = np.minimum(autocorrelation[lags], autocorrelation[2 * lags] / 0.8)
    clear = (scores > max(0.25, 3 / np.sqrt(len(changes)))) & (scores > 0.85 * scores.max(initial=0))
    return int(lags[clear][0]) if clear.any() else 1


def usual_lags(count: int, season: int, horizon: int) -> int:
    """Six seasons, or fewer if they are long. The lags must leave some rows for training."""
    wanted = min(max(min(6 * season, max(2 * season, 160)), 24), max(count // 2, season + 2))
    return max(min(wanted, count - horizon - 3), 1)


def calendar_of(times: np.ndarray | None) -> list[str]:
    """The parts of the date that change from step to step, and have repeated often enough to be fitted."""
    if times is None or (step := _step(times)) is None:
        return []
    span = times[-1] - times[0]
    used = (
        step < _DAY and span > 4 * _DAY,
        step < 2 * _DAY and span > 21 * _DAY,
        step < _YEAR / 3 and span > 2 * _YEAR,
    )
    return [name for name, wanted in zip(CALENDAR, used, strict=True) if wanted]
