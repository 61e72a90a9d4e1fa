"""A series' season, its calendar, and how many of its last values a forecast needs."""

import numpy as np
import pandas as pd

from bptorch.forecast.calendars import first_week
from bptorch.model.window import CALENDAR

_DAY, _YEAR = np.timedelta64(1, "D"), np.timedelta64(31_557_600, "s")
_LONGEST_SEASON, _LONGEST_SOUGHT = 400, 200


def _step(times: np.ndarray | None) -> np.timedelta64 | None:
    return (
        np.median(np.diff(times))
        if times is not None and times.dtype.kind == "M" and len(times) > 1
        else None
    )


def season_of(times: np.ndarray | None, values: np.ndarray) -> int:
    """From the dates; within days, a week if there are six. Or else from the values."""
    values = pd.Series(values).interpolate().dropna().to_numpy()
    if (
        times is not None
        and times.dtype.kind != "M"
        and len(times) > 1
        and 1500 < times[0] < times[-1] < 2200
    ):
        return int(np.clip(round(1 / np.median(np.diff(times))), 1, max(len(values) // 2, 1)))  # years
    if times is None or (step := _step(times)) is None:
        return _sought(values)
    if (week := first_week(times)) is not None:
        lengths = [len(week) // week.day_of_week.nunique(), len(week)]
    else:
        cycles = [_DAY, 7 * _DAY] if step < _DAY else [7 * _DAY] if step < 2 * _DAY else [_YEAR]
        lengths = [round(cycle / step) for cycle in cycles]
    seasons = [season for season in lengths if 1 < season <= _LONGEST_SEASON]
    seasons = seasons[:1] + [season for season in seasons[1:] if len(values) >= 6 * season]
    if not seasons:
        return 1 if step >= _DAY else _sought(values)
    return seasons[-1] if len(values) > seasons[0] + 2 else 1


def _sought(values: np.ndarray) -> int:
    """The shortest lag at which the changes clearly repeat, and twice as far too."""
    changes = np.diff(values[-5_000:])
    if len(changes) < 12 or not changes.std():
        return 1
    changes = (changes - changes.mean()) / changes.std()
    likeness = np.correlate(changes, changes, "full")[len(changes) - 1 :] / np.arange(len(changes), 0, -1)
    lags = np.arange(2, min(len(changes) // 3, _LONGEST_SOUGHT) + 1)
    lags = lags[likeness[lags] > np.maximum(likeness[lags - 1], likeness[lags + 1])]
    scores = np.minimum(likeness[lags], likeness[2 * lags] / 0.8)
    clear = (scores > max(0.25, 3 / np.sqrt(len(changes)))) & (scores > 0.85 * scores.max(initial=0))
    return int(lags[clear][0]) if clear.any() else 1


def usual_lags(count: int, season: int, horizon: int) -> int:
    """Six seasons, or fewer long ones; but no more than leave rows to learn from."""
    wanted = min(max(min(6 * season, max(2 * season, 160)), 24), max(count // 2, season + 2))
    return max(min(wanted, count - horizon - 3), 1)


def calendar_of(times: np.ndarray | None) -> list[str]:
    """The parts of the date that change from step to step, and have come round often enough to learn."""
    if times is None or (step := _step(times)) is None:
        return []
    span = times[-1] - times[0]
    used = (
        step < _DAY and span > 4 * _DAY,
        step < 2 * _DAY and span > 21 * _DAY,
        step < _YEAR / 3 and span > 2 * _YEAR,
    )
    return [name for name, wanted in zip(CALENDAR, used, strict=True) if wanted]
