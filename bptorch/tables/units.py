"""Reading a column in the unit that the model was trained with."""

import re
import unicodedata

import numpy as np

from bptorch.tables.column import Column
from bptorch.tables.spellings import NUMBER

_IN_HEADING = re.compile(r".*(?:[(\[] ?([^()\[\] ]{1,8}) ?[)\]]|\w ?/ ([^ ]{1,8}))")
_KNOWN = re.compile(
    r"(?:mega |[kcmμng])?(?:m|g|l|s|pa|bar|n|j|w|v|a|hz|mol|wh)[23]?(?:/.+)?"
    r"|psi|atm|torr|min|h|d|in|ft|lb|t|c|f|k|rpm|ppm|ppb|%"
)
ALIASES = {
    "s": "sec secs second seconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
    "c": "degc celsius",
    "in": 'inch inches "',
    "lb": "lbs",
    "μm": "um",
    "μg": "ug",
    "μl": "ul",
}


def in_unit(column: Column, unit: str, low: float, high: float) -> np.ndarray:
    """The column's measurements. The training values had ``unit`` and ranged from ``low`` to ``high``."""
    values = column.measurements()
    given = column.unit()
    if _plain(given) == _plain(unit) or np.isnan(values).all() or column.reads_as_dates:
        return values

    def misfit(factor: float) -> float:
        middle = np.nanmedian(values) * factor
        return float(max(low - middle, middle - high, 0) / max(abs(middle), abs(low), abs(high), 1e-300))

    name = unicodedata.normalize("NFKC", column.name)
    expected = unit or named_unit(column.name)
    position = int((column.kinds == NUMBER).argmax())
    if given == "%" and not unit and (not expected or "%" in name):  # 20% was typed as 20, or as 0.2
        if misfit(100) == misfit(1) and high <= 1 and "%" in name:
            raise column.fault(
                position,
                "percent_unclear",
                "{place}: {cell} could be a percentage or a fraction, as training had {low:g} to {high:g}. "
                "Write the number as the training table does, without the % sign.",
                low=low,
                high=high,
            )
        hundreds = misfit(100) < misfit(1) if misfit(100) != misfit(1) else high > 1
        return values * 100 if hundreds else values
    if not given and (unit != "%" or misfit(1) <= misfit(0.01)):
        return values
    if not _plain(expected) or _plain(expected) == _plain(given) or (given and not _plain(given)):
        return values
    if given:
        raise column.fault(
            position,
            "changed_unit",
            "{place}: {cell} is in {given}, but training had this column in {expected}. Convert it.",
            given=given,
            expected=expected,
        )
    raise column.fault(
        position,
        "no_percent_sign",
        "{place}: {cell} has no % sign, but training had this column in {expected}. Write 20% for twenty.",
        expected=expected,
    )


def named_unit(name: str) -> str:
    """The unit in a name such as "time (h)", or nothing. Brackets may hold other things."""
    heading = _IN_HEADING.fullmatch(unicodedata.normalize("NFKC", name))
    named = heading[1] or heading[2] if heading else ""
    return named if _KNOWN.fullmatch(_plain(named)) else ""


def _plain(unit: str) -> str:
    """The canonical spelling of a unit. Letter case matters only to distinguish milli from mega."""
    unit = re.sub(r"[°± .]", "", unicodedata.normalize("NFKC", unit))
    if re.fullmatch(r"M(?:pa|w|j|v|hz|n)", unit[:1] + unit[1:].lower()):
        return f"mega {unit[1:].lower()}"
    return next(
        (symbol for symbol, aliases in ALIASES.items() if unit.casefold() in aliases.split()),
        unit.casefold(),
    )
