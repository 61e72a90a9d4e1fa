"""The order of a series in time, and the dates that come after its end."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.column_names import TIME_NAMES
from bptorch.data.screening import holds_date_numbers
from bptorch.errors import InputError
from bptorch.forecast.calendars import as_months, commonest_step, even_times, frequency_of, working_times
from bptorch.messages import Message
from bptorch.names import fold
from bptorch.tables.column import Column
from bptorch.tables.dates import DAY_ZERO
from bptorch.tables.table import Table

_MOST_MISSING = 0.15  # if a larger fraction of the times is missing, the steps count as uneven


@dataclass(frozen=True)
class Timeline:
    order: np.ndarray  # the table's rows, oldest first; -1 for a time that it lacks
    column: Column | None = None  # the single column that gives the time
    times: np.ndarray | None = None  # its moments or numbers, oldest first
    notes: tuple[Message, ...] = ()
    order_by: tuple[str, ...] = ()  # the names of all columns that the order comes from


def time_columns(table: Table) -> list[Column]:
    """The columns that may give the time: dates, then times of day, then numbers, the longest unit first."""
    numbers = [column for column in table.columns if column.kind() == "number"]
    dates = [
        column
        for column in table.columns
        if column.kind() == "date" or (column.kind() == "number" and holds_date_numbers(column))
    ]
    named = [column for unit in TIME_NAMES for column in numbers if unit.fullmatch(fold(column.name))]
    return sorted(dates, key=_is_clock) + named


def find_timeline(table: Table, excluded: Collection[str], preferred: Collection[str] = ()) -> Timeline:
    """The rows in the order of their dates, or as they stand if there are none."""
    excluded = set(map(fold, excluded))
    preferred = set(map(fold, preferred))
    columns = [column for column in time_columns(table) if fold(column.name) not in excluded]
    columns.sort(key=lambda column: fold(column.name) not in preferred)
    as_given = Timeline(
        np.arange(len(table)),
        notes=(Message("no_dates", "With no dates to go by, the first row is taken as the oldest."),),
    )
    if not columns:
        return as_given
    first, *finer = columns
    dates = first.kind() == "date" or holds_date_numbers(first)
    keys = [_times(first)]
    # Hours, months and times of day are cyclic, and "t" may be a temperature. So such a column gives the
    # order only if it is monotonic.
    cyclic = _is_clock(first) if dates else not TIME_NAMES[0].fullmatch(fold(first.name))
    if cyclic and (first.name == "T" or not (_direction(keys[0]) and pd.Index(keys[0]).is_unique)):
        return as_given
    while finer and pd.MultiIndex.from_arrays(keys).has_duplicates:
        keys.append(_times(finer.pop(0)))
    names = tuple(column.name for column in columns[: len(keys)])
    repeats = pd.MultiIndex.from_arrays(keys).duplicated()
    if repeats.any():
        if not dates and _direction(keys[0]) > 0:
            return Timeline(as_given.order, order_by=names)
        raise first.fault(
            int(repeats.argmax()),
            "repeated_time",
            "{place}: {cell} stands more than once, and a forecast needs one row for each time. "
            "To take the rows in the order of the file, set data.drop={column}.",
        )
    order = np.lexsort(keys[::-1])
    notes = (
        [Message("rows_sorted", "The rows were put in order by '{column}', oldest first.", column=first.name)]
        if (np.diff(order) < 0).any()
        else []
    )
    if len(keys) > 1:
        months = None if dates or cyclic or len(keys) > 2 else as_months(keys[0], keys[1], names[1])
        return Timeline(order, None, None if months is None else months[order], tuple(notes), names)
    if _unevenness(keys[0]) > 1.5 and frequency_of(keys[0][order]) is None:
        notes.append(
            Message(
                "uneven_steps",
                "The steps of '{column}' are uneven; each row counts as one step.",
                column=first.name,
            )
        )
    return Timeline(order, first, keys[0][order], tuple(notes), names)


def sample_dates(table: Table, rows: np.ndarray, excluded: Collection[str]) -> pd.Series | None:
    """The rank in time of each of these rows, under the time column's name. None if they have no dates.

    A row with no date takes that of the row above. If the dates cannot be read, the rows keep their order.
    """

    def tells_time(column: Column) -> bool:
        """Hours are cyclic, and "t" may be a temperature. So such a number must rise through the table."""
        if (
            column.kind() == "date"
            or holds_date_numbers(column)
            or TIME_NAMES[0].fullmatch(fold(column.name))
        ):
            return True
        numbers = pd.Series(column.rough_numbers()[rows]).dropna()
        return column.name != "T" and numbers.is_monotonic_increasing and numbers.nunique() > len(rows) / 2

    columns = [column for column in time_columns(table) if column.name not in excluded and tells_time(column)]
    if not columns:
        return None
    first = columns[0]
    clocks = [column for column in columns[1:] if column.kind() == "date" and _is_clock(column)]
    try:
        keys = [
            min((times[rows] for times in _readings(column)), key=_disorder)
            for column in (first, *clocks[:1])
        ]
        frame = pd.DataFrame(dict(enumerate(keys))).ffill().bfill()
        ranks = frame.groupby(list(frame), dropna=False).ngroup()
    except InputError:
        ranks = pd.Series(rows)
    if first.kind() == "date" and _is_clock(first):  # times of day are cyclic
        ranks = pd.Series(rows)
    return ranks.rename(first.name) if ranks.nunique() > 1 else None


def with_missing_times(timeline: Timeline) -> Timeline:
    """The timeline with a position for each time that an otherwise regular series skips."""
    times = timeline.times
    if times is None or len(times) < 3 or frequency_of(times):
        return timeline
    every = even_times(times) if (working := working_times(times)) is None else working
    if every is None or (missing := len(every) - len(times)) > _MOST_MISSING * len(times):
        return timeline
    order = np.full(len(every), -1)
    order[pd.Index(every).get_indexer(times, "nearest")] = timeline.order
    notes = [note for note in timeline.notes if note.kind != "uneven_steps"]
    if missing:
        notes.append(
            Message(
                "missing_times",
                "{missing:,} of the series' times have no row, and count as gaps.",
                missing=missing,
            )
        )
    return replace(timeline, order=order, times=every, notes=tuple(notes))


def later_times(timeline: Timeline, count: int) -> np.ndarray | None:
    """The next ``count`` times, or None if they cannot be inferred."""
    if (times := timeline.times) is None or len(times) < 2:
        return None
    step = commonest_step(times)
    if times.dtype.kind != "M":
        return times[-1] + step * np.arange(1, count + 1)
    if (working := working_times(times, count)) is not None:
        return working[len(working) - count :]
    frequency = frequency_of(times) or frequency_of(
        times[-3:] if step > pd.Timedelta(days=27) else times[-8:]
    )
    return pd.date_range(times[-1], periods=count + 1, freq=frequency or pd.Timedelta(step))[1:].to_numpy(
        times.dtype
    )


def written(times: np.ndarray, column: Column) -> list[Any]:
    """The times, formatted as cells of the time column."""
    if times.dtype.kind != "M":
        return [
            int(number) if number.is_integer() else number
            for number in (float(f"{time:.15g}") for time in times)
        ]
    dates = pd.DatetimeIndex(times)
    sample = column.texts()[0]
    if column.kind() == "number":
        if len(sample) in (6, 8) and sample.isdecimal():
            return [int(date) for date in dates.strftime("%Y%m%d" if len(sample) == 8 else "%Y%m")]
        return [
            int(days) if days.is_integer() else days for days in (dates - DAY_ZERO) / pd.Timedelta(days=1)
        ]
    if re.fullmatch(r"\d{4}\D\d\d?", sample) and (dates.day == 1).all() and "q" not in sample.lower():
        return list(dates.strftime("%Y-%m"))
    timed = ":" in sample or (dates != dates.normalize()).any()
    return list(
        dates.strftime("%H:%M:%S" if _is_clock(column) else "%Y-%m-%d %H:%M:%S" if timed else "%Y-%m-%d")
    )


def check_follows(earlier: Timeline, later: Timeline, label: str) -> None:
    if earlier.times is None or later.times is None or earlier.times.dtype != later.times.dtype:
        return
    if later.times[0] <= earlier.times[-1]:
        raise InputError(
            "test_rows_not_later",
            "The test rows of a forecast must follow the training rows, and those of {table} do not.",
            table=label,
        )


def _is_clock(column: Column) -> bool:
    return bool(re.match(r"\d\d?:", column.texts()[0]))


def _readings(column: Column) -> list[np.ndarray]:
    return column.moments() if column.kind() == "date" else [_numbered_times(column)]


def _disorder(times: np.ndarray) -> tuple[bool, float]:
    """A sort key for the day-first and month-first readings. The right one is monotonic, in even steps."""
    times = times[~pd.isna(times)]
    return not _direction(times), _unevenness(times)


def _times(column: Column) -> np.ndarray:
    readings = _readings(column)
    if (missing := pd.isna(readings[0])).any():
        raise column.fault(
            int(missing.argmax()),
            "no_time",
            "{place}: {cell} gives no time for its row. "
            "To take the rows in the order of the file, set data.drop={column}.",
        )
    readings.sort(key=_disorder)
    best = readings[0]
    for other in readings[1:]:
        as_orderly = bool(_direction(other)) == bool(_direction(best))
        rival = as_orderly and _unevenness(other) < 2 * _unevenness(best)
        if rival and not np.array_equal(np.argsort(best), np.argsort(other)):
            raise column.fault(
                int((best != other).argmax()),
                "date_order_unclear",
                "{place}: {cell} could have its day or its month first. Write dates as 2024-01-31.",
            )
    return best


def _numbered_times(column: Column) -> np.ndarray:
    values = column.numbers()
    if not holds_date_numbers(column) or np.isnan(values).any() or values.max() >= 1e8:
        return values
    if values.max() < 100_000:
        return DAY_ZERO + np.round(values * 86_400).astype("timedelta64[s]")
    form = "%Y%m" if values.max() < 1e6 else "%Y%m%d"
    return pd.to_datetime(values.astype(int).astype(str), format=form, errors="coerce").to_numpy(
        "datetime64[us]"
    )


def _direction(times: np.ndarray) -> int:
    """1 if the times never fall, -1 if they never rise, and otherwise 0."""
    index = pd.Index(times)
    return 1 if index.is_monotonic_increasing else -1 if index.is_monotonic_decreasing else 0


def _unevenness(times: np.ndarray) -> float:
    steps = np.diff(np.unique(times))
    return float(steps.max() / steps.min()) if len(steps) else 1.0
