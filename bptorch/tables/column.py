"""One column of a table, read as numbers, dates or categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.names import fold
from bptorch.tables.dates import DAY_ZERO, date_readings
from bptorch.tables.grid import as_text, column_letters, number_text
from bptorch.tables.spellings import DATE, EMPTY, GAP, GAP_WORDS, NUMBER, SODIUM, TEXT, Spellings

Kind = Literal["empty", "number", "date", "text"]

_MOST_LEVELS = 12
_CODE = re.compile(r"0\d+|\+\d{6,}|\d{16,}")  # digits that conversion to a number would alter
_RATIO = re.compile(r"[\d.]+(?::[\d.]+)+")
_CLOCK = re.compile(r"(?:[01]?\d|2[0-4])(?::[0-5]\d(?:\.\d+)?){1,2}")
_PADDED = re.compile(r"\b0\d|:.*:")  # as a clock is written, and a ratio is not
_TIME_NAME = re.compile(
    r"time(?![a-z])|timestamp|zeit|时|時|시"
    r"|(?<![a-z])(?:hour|clock|start|end|duration|lap|heure|h?ora)s?(?![a-z])"
)
_RATIO_NAME = re.compile(r"(?<![a-z])(?:ratio|proportion|mix)|比|verhältnis")
_LIKE_NA = re.compile(r"[A-Z]{1,3}A(?![A-Za-z])")  # as RA and RCA are, for recycled aggregate
_TWO_CAPITALS = re.compile(r"(?!NO|OK|ON)[A-Z]{2}")


@dataclass(frozen=True)
class Origin:
    """The source information that is common to all columns of a table."""

    label: str
    rows: np.ndarray  # the row numbers that the user sees
    spellings: Spellings
    decimal_mark: str | None  # inferred from the whole table
    delimiter: str | None
    transposed: bool


@dataclass(frozen=True)
class Column:
    name: str
    stored: np.ndarray
    codes: np.ndarray
    origin: Origin
    named: bool = True  # whether the name is the user's

    @classmethod
    def of(cls, cells: pd.Series, label: str = "the data") -> Self:
        """A data frame's column, to be read as it would be from a file."""
        texts = [""]
        codes = np.zeros(len(cells), np.int32)
        if pd.api.types.is_numeric_dtype(cells):
            stored = cells.to_numpy(float, na_value=np.nan)
        else:
            found, distinct = pd.factorize(cells.astype(object))
            zoned = isinstance(cells.dtype, pd.DatetimeTZDtype) and (cells.dt.hour > 0).any()
            text_of = str if zoned else as_text  # midnight needs its offset like any other hour
            stored = np.array(
                [*(cell if isinstance(cell, Real) else np.nan for cell in distinct), np.nan], float
            )[found]
            texts += [text_of(cell) if isinstance(cell, datetime) else str(cell).strip() for cell in distinct]
            codes = np.where(np.isnan(stored), found + 1, 0)
        origin = Origin(label, cells.index.to_numpy(), Spellings.of(texts), None, None, False)
        return cls(str(cells.name), stored, codes, origin)

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.where(np.isnan(self.stored), self.origin.spellings.kinds[self.codes], np.int8(NUMBER))

    @cached_property
    def _all_plain(self) -> bool:
        """Whether every cell is a number without a unit."""
        units = self.origin.spellings.units[self.codes[self.codes > 0]]
        return bool((self.kinds == NUMBER).all() and not units.any())

    def fault(self, position: int, kind: str, template: str, /, **values: Any) -> InputError:
        """An error that points at one cell. The template also has the fields ``place`` and ``cell``."""
        number = self.origin.rows[position]
        value = self.stored[position]
        text = self.origin.spellings.texts[self.codes[position]] if np.isnan(value) else number_text(value)
        place = f"Row {number}, column '{self.name}'"
        if self.origin.transposed:
            place = f"Column {column_letters(int(number))}, row '{self.name}'"
        cell = f"'{text[:80]}'" if text else "the empty cell"
        place = f"{place} of {self.origin.label}"
        return InputError(kind, template, place=place, cell=cell, row=int(number), column=self.name, **values)

    def kind(self, rows: np.ndarray | slice = slice(None)) -> Kind:
        """The data type of these rows. A few words among numbers are typos, so the type stays "number"."""
        if self._all_plain:
            return "number" if self.kinds[rows].size else "empty"
        kinds = self.kinds[rows]
        codes = self.codes[rows]
        counts = np.bincount(kinds, minlength=TEXT + 1)
        present = counts[NUMBER:].sum()
        if present == 0:
            return "empty"
        if counts[DATE] > present / 2:
            texts = self.origin.spellings.texts[pd.unique(codes[kinds > GAP])]
            return "text" if self._holds_ratios(texts) else "date"
        units = self.origin.spellings.units[codes]
        odd = (kinds > NUMBER) | ((kinds == NUMBER) & (units != self._usual_unit(units[kinds == NUMBER])))
        if not odd.any():
            return "text" if self._has_numbered_levels(codes[codes > 0]) else "number"
        numbers = (kinds == NUMBER) & ~odd
        distinct = len(pd.unique(codes[numbers])) + len(pd.unique(self.stored[rows][numbers])) - 1
        repeats = np.unique(codes[odd], return_counts=True)[1]
        if distinct + len(repeats) <= min(_MOST_LEVELS, present / 3) and repeats.min() >= 3:
            return "text"  # levels such as 1, 2, 3+
        varied = distinct + len(repeats) > max(_MOST_LEVELS, present / 3)
        if varied and self._has_decimals(codes[kinds == NUMBER], int(present)):
            return "number"
        mostly = numbers.sum() > present / 2 or (distinct > max(2, len(repeats)))
        return "number" if mostly or numbers.sum() == odd.sum() > 0 == units[numbers].max() else "text"

    def _has_numbered_levels(self, codes: np.ndarray) -> bool:
        """Whether these are a few labels such as 1(1) and 1(2), which as numbers would be the same."""
        spellings = self.origin.spellings
        levels = pd.unique(codes)
        bracketed = len(levels) <= _MOST_LEVELS and all("(" in text[1:] for text in spellings.texts[levels])
        return bracketed and len(set(spellings.point[levels])) < len(levels)

    def _holds_ratios(self, texts: np.ndarray) -> bool:
        """Whether cells such as 10:20 are ratios. A few are times only by their name or their zeros."""
        if not all(map(_RATIO.fullmatch, texts)):
            return False
        if all(text.startswith("1:") for text in texts) and not any(map(_PADDED.search, texts)):
            return True
        if (is_ratio := _RATIO_NAME.search(name := fold(self.name))) or _TIME_NAME.search(name):
            return bool(is_ratio)
        is_few = len(texts) <= _MOST_LEVELS and not any(map(_PADDED.search, texts))
        return is_few or not all(map(_CLOCK.fullmatch, texts))

    def _has_decimals(self, codes: np.ndarray, present: int) -> bool:
        """Whether most cells are measurements such as 51.7a, whatever follows the number."""
        spellings = self.origin.spellings
        return bool((np.fmin(spellings.point[codes], spellings.comma[codes]) % 1 > 0).sum() > present / 2)

    def numbers(self) -> np.ndarray:
        """Floats, NaN where a value is missing. Any other cell is an error. All callers share one array."""
        return self._numbers

    @cached_property
    def _numbers(self) -> np.ndarray:
        spellings = self.origin.spellings
        values = self.stored.copy()
        at = np.flatnonzero((self.codes > 0) & (self.kinds > GAP))
        codes = self.codes[at]
        values[at] = (spellings.comma if self._decimal_mark(at) == "," else spellings.point)[codes]
        present = np.flatnonzero(self.kinds > GAP)
        if len(bad := present[~np.isfinite(values[present])]):
            if np.isinf(values[bad[0]]):
                raise self.fault(
                    bad[0],
                    "not_finite",
                    "{place}: {cell} is not a finite number. Correct it, or leave the cell empty.",
                )
            raise self.fault(
                bad[0],
                "not_a_number",
                "{place}: {cell} is not a number. Correct it, or leave the cell empty.",
            )
        if spellings.units[codes].any():
            present = present[values[present] != 0]
            units = spellings.units[self.codes[present]]
            usual = self._usual_unit(units)
            if len(bad := present[units != usual]):
                raise self.fault(
                    bad[0],
                    "other_unit",
                    "{place}: {cell} is not a number like the others, which have '{unit}' beside them. Use "
                    "one unit in a column, and remove any other letters."
                    if usual
                    else "{place}: {cell} is not a number like the others, which are plain numbers. Remove "
                    "its unit or its letters.",
                    unit=spellings.unit_names[usual],
                )
        return values

    def rough_numbers(self) -> np.ndarray:
        """The cells that parse as numbers, and NaN for the rest. This is enough to guess a column's role."""
        spellings = self.origin.spellings
        read = spellings.comma if self.origin.decimal_mark == "," else spellings.point
        return np.where(self.codes > 0, read[self.codes], self.stored)

    def unit(self) -> str:
        """The unit that is typed beside the numbers, or an empty string."""
        spellings = self.origin.spellings
        return (
            ""
            if self._all_plain
            else spellings.unit_names[self._usual_unit(spellings.units[self.codes[self.kinds == NUMBER]])]
        )

    def moments(self) -> list[np.ndarray]:
        """Each way to read the column as dates, with NaT where a cell is missing."""
        present = self.kinds > GAP
        codes, texts = pd.factorize(pd.Series(self.texts(), dtype=object).where(present))
        readings = [
            np.append(dates, np.datetime64("NaT", "us"))[codes] for dates in date_readings(list(texts))
        ]
        if len(bad := np.flatnonzero(present & np.isnat(readings[0]))):
            raise self.fault(bad[0], "not_a_date", "{place}: {cell} is not a date like the others.")
        return readings

    @property
    def reads_as_dates(self) -> bool:
        """Whether a column that must be numbers gets them from dates. Ratios such as 10:20 are times then."""
        return not self._all_plain and bool((self.kinds == DATE).sum() > (self.kinds > GAP).sum() / 2)

    def measurements(self) -> np.ndarray:
        """The same as ``numbers``, except that dates become a spreadsheet's serial day numbers."""
        if not self.reads_as_dates:
            return self.numbers()
        first, *others = self.moments()
        if others:
            position = int(((first != others[0]) & ~np.isnat(first)).argmax())
            raise self.fault(
                position,
                "date_order_unclear",
                "{place}: {cell} could have its day or its month first. Write dates as 2024-01-31.",
            )
        return (first - DAY_ZERO) / np.timedelta64(1, "D")

    def texts(self) -> np.ndarray:
        """Every cell as it is written; "" where empty."""
        texts = self.origin.spellings.texts[self.codes]
        at = ~np.isnan(self.stored)
        codes, values = pd.factorize(self.stored[at])
        texts[at] = np.array([number_text(value) for value in values], dtype=object)[codes]
        return texts

    def words(self, known: Collection[str] = ()) -> np.ndarray:
        """Each cell's text, or None where it is missing.

        "-" is a category, not a missing value, if "+" is among the ``known`` categories, and so is "NA"
        beside abbreviations such as "RA". If no categories are known, the column's texts are checked instead.
        """
        codes, texts = pd.factorize(self.texts())
        missing = np.zeros(len(texts), dtype=bool)
        missing[codes[self.kinds <= GAP]] = True
        others = set(known or texts[~missing]) - {"NA"}
        kept = {SODIUM, *(["-"] if "+" in others else [])}
        if any(map(_LIKE_NA.match, others)) or (others and all(map(_TWO_CAPITALS.fullmatch, others))):
            kept.add("NA")
        words = np.full(len(texts), None, dtype=object)
        for i, text in enumerate(texts):
            if not missing[i] or text.lower() in GAP_WORDS or text in kept:
                words[i] = text
        return words[codes]

    def words_of(self, rows: np.ndarray) -> pd.Series:
        """``words``, as if the column had just these rows."""
        words = replace(self, stored=self.stored[rows], codes=self.codes[rows]).words()
        return pd.Series(words, dtype=object, name=self.name)

    def has_codes(self, rows: np.ndarray | slice = slice(None)) -> bool:
        """Whether some cell is digits that are not a quantity, such as 007."""
        codes = self.codes[rows]
        return any(map(_CODE.fullmatch, self.origin.spellings.texts[pd.unique(codes[codes > 0])]))

    def shown(self) -> pd.Series:
        """The cells to write back: numbers where that loses nothing, and otherwise the text as given."""
        if not (self.kinds > NUMBER).any() and not self.unit() and not self.has_codes():
            try:
                values = self.numbers()
            except InputError:
                pass
            else:
                present = values[~np.isnan(values)]
                typed = (self.codes > 0) & (self.kinds == NUMBER)
                whole = (np.rint(present) == present).all() and (np.abs(present) < 2**53).all()
                if len(present) and len(pd.unique(self.codes[typed])) == len(pd.unique(values[typed])):
                    return pd.Series(values, dtype="Int64" if whole else float, copy=False)
        texts = self.texts()
        texts[self.kinds == EMPTY] = None
        return pd.Series(texts, dtype=object, copy=False)

    def _usual_unit(self, units: np.ndarray) -> int:
        return int(np.bincount(units, minlength=1).argmax())

    def _decimal_mark(self, at: np.ndarray) -> str:
        """The column's decimal mark, or else the table's. If neither is known, 1,234 may be an error."""
        origin = self.origin
        codes = self.codes[at]
        spellings = origin.spellings
        if mark := spellings.decimal_mark(codes) or origin.decimal_mark:
            return mark
        point = np.abs(spellings.point[codes])
        comma = np.abs(spellings.comma[codes])
        ambiguous = (point > comma) & (origin.delimiter != ",") | (point < comma) & (origin.delimiter == ";")
        if ambiguous.any():
            raise self.fault(
                at[ambiguous.argmax()],
                "decimal_mark_unclear",
                "{place}: {cell} could have a decimal mark or a thousands separator, and no other cell "
                "shows which. Save the table with decimal points and commas between the cells, or as a "
                "workbook.",
            )
        return "."
