"""Series that do not come as one row for each time."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.messages import Message
from bptorch.names import fold
from bptorch.tables.column import Column
from bptorch.tables.table import Table

_MONTHS = (  # how their names begin in the commoner European languages
    *("ja|ene|gen", "f[eé][bv]", "m[aä]r", "a[pbv]r", "ma[yig]", "jun|juin|giu"),
    *("jul|juil|lug", "a[uog]", "se[pt]", "o[ckut]t", "nov", "d[eéi][cz]"),
)
_VALUE = "value"


def dated(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame, with its index as a column if the index holds dates."""
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    if not isinstance(index, pd.DatetimeIndex) or index.name in frame:
        return frame
    return frame.set_axis(index.tz_localize(None).rename(index.name or "date")).reset_index(
        allow_duplicates=True
    )


def _month(name: str) -> int:
    """The number of the named month, from 1. A quarter gives its first month, and any other name gives 0."""
    if match := re.fullmatch(r"(?:m ?)?(\d\d?)月?份?|(?:q|qtr|quarter) ?([1-4])", name := fold(name)):
        return int(match[1]) if match[1] else 3 * int(match[2]) - 2
    return next(
        (k for k, start in enumerate(_MONTHS, 1) if re.fullmatch(rf"(?:{start})[^\W\d]{{0,7}}\.?", name)), 0
    )


def _is_year(months: list[int]) -> bool:
    return months in (list(range(1, 13)), [1, 4, 7, 10])


def _are_years(numbers: np.ndarray) -> bool:
    return bool(
        ((numbers % 1 == 0) & (numbers > 1500) & (numbers < 2200)).all() and pd.Index(numbers).is_unique
    )


def as_one_series(table: Table) -> Table:
    """Reshape a table of years by months or quarters, either way round, into dates and values.

    Any other table is returned as it is.
    """
    first, *rest = table.columns
    months = [column for column in rest if column.named and _month(column.name)]
    side = list(map(_month, first.texts()[:20]))
    years = [column for column in rest if column.named and re.fullmatch(r"\d{4}", column.name)]
    if _is_year([_month(column.name) for column in months]) and _are_years(first.rough_numbers()):
        rows = first.numbers()
        across = [_month(column.name) for column in months]
        values = np.column_stack(list(map(Column.numbers, months)))
    elif (
        _is_year(side)
        and len(years) > 1
        and _are_years(rows := np.array([float(column.name) for column in years]))
    ):
        across = side
        values = np.array(list(map(Column.numbers, years)))
    else:
        return table
    dates = [f"{year:.0f}-{month:02}" for year in rows for month in across]
    frame = pd.DataFrame({"month": dates, _VALUE: values.ravel()}).sort_values("month", ignore_index=True)
    series = Table.of(frame.loc[: frame[_VALUE].last_valid_index()], table.origin.label)
    note = Message(
        "years_by_months",
        "Read the years by months as one series, '{value}', of {steps:#step}.",
        value=_VALUE,
        steps=len(series),
    )
    return replace(series, notes=[*table.notes, note])
