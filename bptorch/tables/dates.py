"""Dates and times of day, in their common written forms."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

DAY_ZERO = np.datetime64("1899-12-30", "us")  # spreadsheets count days from here

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_DAYS = (
    rf"{_YEAR}(?:[-/.]\d\d?[-/.]\d\d?|[-/M]\d\d?|[- ]?Q[1-4]|-?W\d\d|[- ]{_MONTH})",
    rf"{_YEAR}年(?:\d\d?月(?:\d\d?日)?)?",
    rf"\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)",
    rf"(?:\d\d?[-/]|Q[1-4][- /]){_YEAR}",
    rf"(?:\d\d?\.?[- /]?)?{_MONTH}[- /,]{{0,2}}(?:\d\d?,? )?(?:{_YEAR}|\d\d)",
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?"
DATE_PATTERN = re.compile(rf"(?=.)(?P<day>{'|'.join(_DAYS)})?(?:(?:^|T|,? +)(?P<clock>{_CLOCK}))?", re.I)

_FORMATS = (
    *("%Y-%m-%d", "%Y-%m", "%Y", "%m-%Y", "%G-w%V-%u", "%Y-%b", "%b-%Y", "%b-%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%b-%d-%y"),
)


def _dashed(day: str) -> str:
    """A date's parts with dashes between them, in the order written. A quarter is its first month."""
    day = re.sub(r"q([1-4])", lambda quarter: f"-{3 * int(quarter[1]) - 2}-", day.lower())
    day = re.sub(r"(w\d\d)", r"\1-1", day)
    return "-".join(part[:3] if part.isalpha() else part for part in re.findall(r"w?\d+|[a-z]{3,}", day))


def _in_one_century(days: pd.Series) -> pd.Series:
    """Choose the century of two-digit years so that 68 comes before 69."""
    earlier = days.where(days.dt.year < 2050, days - pd.DateOffset(years=100))
    if days.dt.year.between(2060, 2068).any() and (days.dt.year < 2000).any():
        return earlier
    return days


def date_readings(texts: Sequence[str]) -> list[np.ndarray]:
    """The distinct ways to read these texts as timestamps. For example, 01/02/2024 has two.

    Only the readings that parse the most texts are returned. A text that does not parse is NaT.
    """
    matches = [DATE_PATTERN.fullmatch(text) for text in texts]
    day_codes, days = pd.factorize(
        np.array([(m["day"] or "1899-12-30") if m else "" for m in matches], object)
    )
    clock_codes, clocks = pd.factorize(np.array([(m and m["clock"]) or "0:00" for m in matches], object))
    moments = pd.to_datetime([f"2000-01-01 {c}" for c in clocks], format="mixed", utc=True, errors="coerce")
    times = (moments - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy("timedelta64[us]")[clock_codes]
    dashed = pd.Series([_dashed(day) for day in days], dtype=object)
    read = {form: pd.to_datetime(dashed, format=form, errors="coerce") for form in _FORMATS}
    readings: list[np.ndarray] = []
    for form, dates in read.items():
        dates = _in_one_century(dates) if "%y" in form else dates
        reading = dates.fillna(read["%Y-%m-%d"]).to_numpy("datetime64[us]")[day_codes] + times
        if not any(np.array_equal(reading, other, equal_nan=True) for other in readings):
            readings.append(reading)
    fewest = min(np.isnat(reading).sum() for reading in readings)
    return [reading for reading in readings if np.isnat(reading).sum() == fewest]
