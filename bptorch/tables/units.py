"""Reading a column in the unit that a model learnt it in."""

import re
import unicodedata

import numpy as np

from bptorch.tables.column import Column
from bptorch.tables.spellings import NUMBER

_IN_HEADING = re.compile(r".*(?:[(\[] ?([^()\[\] ]{1,8}) ?[)\]]|\w ?/ ([^ ]{1,8}))")
_NO_MEGA = ("mm", "mg", "ml", "min", "mol")


def in_unit(column: Column, unit: str, low: float, high: float) -> np.ndarray:
    """Its measurements. In training, ``unit`` stood beside the numbers, which ran from low to high."""
    values, given = column.measurements(), column.unit()
    if _plain(given) == _plain(unit) or np.isnan(values).all() or column.kind() == "date":
        return values

    def misfit(factor: float) -> float:
        middle = np.nanmedian(values) * factor
        return float(max(low - middle, middle - high, 0) / max(abs(middle), abs(low), abs(high), 1e-300))

    heading = _IN_HEADING.fullmatch(name := unicodedata.normalize("NFKC", column.name))
    expected = unit or (heading[1] or heading[2] if heading else "")
    if given == "%" and not unit and (expected in ("", "-") or "%" in name):  # 20% was typed as 20, or as 0.2
        hundreds = misfit(100) < misfit(1) if misfit(100) != misfit(1) else high > 1
        return values * 100 if hundreds else values
    if not given and (unit != "%" or misfit(1) <= misfit(0.01)):
        return values
    if not _plain(expected) or _plain(expected) == _plain(given) or (given and not _plain(given)):
        return values
    problem = f"is in {given}" if given else "has no % sign"
    raise column.fault(
        int((column.kinds == NUMBER).argmax()),
        f"{problem}, but training had this column in {expected}. Convert it.",
    )


def _plain(unit: str) -> str:
    """Letter case matters only where it tells milli from mega."""
    unit = re.sub(r"[°± ]", "", unicodedata.normalize("NFKC", unit))
    return (
        unit[0] + unit[1:].casefold()
        if len(unit) > 1 and unit[0] in "mM" and unit.lower() not in _NO_MEGA
        else unit.casefold()
    )
