"""Parsing the text of a single cell, independently of other cells."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bptorch.tables.dates import DATE_PATTERN

# The kinds of cell. A gap is a missing value that is written as text, such as NA.
EMPTY, GAP, NUMBER, DATE, TEXT = range(5)

GAPS = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "<na>", "nat", "\\n", "缺失", "缺测"}
    | {"?", "??", "؟", ".", "..", "...", "…", "-", "--", "---", "—", "——", "/"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"}
)
# These are missing values in a numeric column, but categories in a text column.
# For example, a catalyst may be "none" or "Na".
GAP_WORDS = frozenset({"none", "nil", "missing", "unknown", "无", "未知"})
SODIUM = "Na"
QUOTES = "'\"‘’“”"

# Full-width forms, dashes and spaces. Unicode normalisation is not used, as it turns 10² into 102.
TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(old): ord(new) for old, new in zip("−–‐\u00a0\u202f\u2009\u3000’。٫٬", "---    '..'", strict=True)
}
_RAISED = re.compile("(?<=10)[⁻⁺]?[⁰¹²³⁴-⁹]+")
_LOWERED = str.maketrans("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-+0123456789")
NUMBER_PATTERN = re.compile(
    r"(?P<sign>[+-]?) ?(?P<currency>[$€£¥￥₹]?) ?(?P<inner>-?)(?P<open>\(?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,400}\d)?\.?)"
    r"(?:(?:[eED]| ?[×x*·] ?10(?:\^|\*\*))(?P<power>[+-]?\d{1,4}))?(?P<close>\)?)(?P<after>-?)"
    r"(?P<tolerance> ?(?:±|\+/-) ?\d[\d.,]*| ?\(±? ?\d[\d.,]*\))?"
    r" ?(?P<unit>(?!(?:st|nd|rd|th)\Z)(?:[^\W\d_²³¹]|[%‰°℃℉$€£¥″\"㎀-㏟])[^\s,;]{0,11})?"
)
DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
        rf"(?:{point}\d*)?"
    )
    for mark, point, group in ((".", r"\.", ","), (",", ",", r"\."))
}
_WHOLE = re.compile(r"-?\d+")
_POINT_ONLY = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d{1,2}|\d{4,}))(?:[eE][+-]?\d+)?")
NUMBER_LIKE = re.compile(r"[-+<>~≈≤≥]? ?[.,]?\d")  # how a mistyped number starts

Reading = tuple[int, float, float, str]


def _read(text: str) -> Reading:
    """The kind, the value under a decimal point, the value under a decimal comma, and the unit."""
    if _POINT_ONLY.fullmatch(text):
        return NUMBER, float(text), math.nan, ""
    if _WHOLE.fullmatch(text):
        return NUMBER, float(text), float(text), ""
    if not text.isascii():
        text = _RAISED.sub(lambda power: f"^{power[0].translate(_LOWERED)}", text.translate(TO_ASCII))
    lower = text.lower()
    if lower in GAPS or lower in GAP_WORDS:
        return GAP, math.nan, math.nan, ""
    if lower.lstrip("+-") in ("inf", "infinity", "∞"):
        return NUMBER, math.inf, math.inf, ""
    if DATE_PATTERN.fullmatch(text):
        return DATE, math.nan, math.nan, ""
    match = NUMBER_PATTERN.fullmatch(text)
    if match and bool(match["open"]) == bool(match["close"]):
        point, comma = _value(match, "."), _value(match, ",")
        if not (math.isnan(point) and math.isnan(comma)):
            unit = match["currency"] + ("±" if match["tolerance"] else "") + (match["unit"] or "")
            return NUMBER, point, comma, unit
    return TEXT if text else EMPTY, math.nan, math.nan, ""


def _value(match: re.Match[str], mark: str) -> float:
    minuses = (match["sign"] + match["inner"] + match["open"] + match["after"]).lstrip("+")
    if len(minuses) > 1 or not DIGITS[mark].fullmatch(match["digits"]):
        return math.nan
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    power = int(match["power"] or 0) - 2 * (match["unit"] == "%")
    return float(f"{'-' * len(minuses)}{digits}e{power}")


@dataclass(frozen=True)
class Spellings:
    """The distinct texts of a sheet and their readings. A cell holds a position in these; 0 is no text."""

    texts: np.ndarray
    kinds: np.ndarray
    point: np.ndarray  # the value if numbers are written as 1,234.5, or NaN
    comma: np.ndarray  # the value if numbers are written as 1.234,5, or NaN
    units: np.ndarray  # a number for each distinct unit; 0 is none
    unit_names: list[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        kinds = np.zeros(len(texts), np.int8)
        units = np.zeros(len(texts), np.int32)
        point = np.empty(len(texts))
        comma = np.empty(len(texts))
        names = {"": 0}
        for i, text in enumerate(texts):
            kinds[i], point[i], comma[i], unit = _read(text)
            if unit:
                units[i] = names.setdefault(unit, len(names))
        return cls(np.array(texts, dtype=object), kinds, point, comma, units, list(names))

    def decimal_mark(self, codes: np.ndarray) -> str | None:
        """The decimal mark of most cells that can be read in only one way, or None in a tie."""
        lead = int(np.isnan(self.comma[codes]).sum()) - int(np.isnan(self.point[codes]).sum())
        return None if lead == 0 else "." if lead > 0 else ","
