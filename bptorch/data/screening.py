"""Which columns are not measurements, judged by the training rows alone."""

import re

import numpy as np
import pandas as pd

from bptorch.data.choosing import Choice, counts_rows, holds_remarks
from bptorch.data.labels import spellings_of
from bptorch.messages import listing
from bptorch.names import fold
from bptorch.tables.column import Column

ID_NAME = re.compile(
    r"(?:.*[ _.-])?(?:id|uid|uuid|identifier)|id[ _.-].*|.*(?:编号|序号|学号|工号|編號|番号|번호)"
)
_COUNTER_WORD = (
    r"no|nr|num|number|n|n°|nº|№|#|index|idx|row|line|record|sample|specimen|run|trial|test|exp|experiment"
    r"|case|obs|observation|item|serial|s/?n|sr|sl|seq|order|std|subject|patient|unnamed|0|样本号?|样品号?|试验号|实验号"
)
_COUNTER_NAME = re.compile(rf"(?:(?:{_COUNTER_WORD})[ _.:-]*){{1,3}}|.*[ _](?:no|nr|#)\.?")
_QUANTITY = re.compile(
    r"[(\[（/%°]|(?<![a-z])(?:t|x|x1|h|d|s|ph|min|sec|tag|jour|día|zeit|(?:day|hour|hr|minute|second|week|month|year"
    r"|age|time|dose|cycle|step|layer|level|pass|count|load|depth|size|mass|rate)s?"
    r"|(?:temp|conc|dosage|press|volt|current|speed|dist|length|width|height|weight|thick|freq|amount)[a-z]*)(?![a-z])"
    r"|时间|天数?$|日$|小时|龄|剂量|浓度|温度|次数|[年月周]份?$|深度|含量"
)
_DATE_NAME = re.compile(r"(?:.*[ _.-])?(?:date|datetime|timestamp|datum|fecha)(?:[ _.(-].*)?|.*日期.*|年月")
# Spreadsheets' day counts, 202401, 20240131, and Unix seconds and milliseconds.
_DATE_SPANS = ((10_000, 80_000), (190_001, 210_012), (19_000_101, 21_001_231), (1e8, 4e9), (1e11, 4e12))

DESIGN_LEVELS = 8  # a column named ID with so few values may be an inner diameter
_MOST_LONE = 0.3  # the share of a category's cells whose word no other row has

_EMPTY, _CONSTANT = "with no values", "that never change"
_DATES, _IDS = "of dates", "of IDs, row numbers or free text"


def screen_inputs(
    choice: Choice, rows: np.ndarray, policy: str, target: pd.DataFrame | None = None
) -> tuple[list[Column], list[str]]:
    """The inputs worth keeping, and notes on the others. ``policy`` and ``target`` are ``spellings_of``'s."""

    def useless(column: Column, reason: str | None) -> str | None:
        if (kind := column.kind(rows)) == "empty" or reason:
            return _EMPTY if kind == "empty" else reason
        if kind == "text":
            spellings = spellings_of(column.words_of(rows), target, policy)
            return _CONSTANT if len(set(spellings.values())) == 1 else None
        values = column.measurements()[rows]
        return _CONSTANT if np.nanmin(values) == np.nanmax(values) else None

    kept, notes = [], []
    left_out: dict[str, list[str]] = {}
    for position, column in enumerate(choice.inputs):
        reason = None if choice.inputs_named else _not_measured(column, rows, position, len(choice.inputs))
        if position == 0 and choice.guesses and not choice.inputs_named and _names_rows(choice, rows):
            reason = _IDS
        if reason := useless(column, reason):
            left_out.setdefault(reason, []).append(column.name)
            continue
        kept.append(column)
        if position == 0 and len(choice.inputs) > 1 and not choice.inputs_named and counts_rows(column, rows):
            notes.append(f"'{column.name}' rises like a row number but was kept; data.drop leaves it out.")
    dates = [column for column in choice.inputs if column.name in left_out.get(_DATES, ())]
    if not kept and dates and not useless(dates[0], None):
        kept.append(dates[0])
        left_out[_DATES].remove(dates[0].name)
        notes.append(f"The only input is the date '{dates[0].name}', as days. For a forecast, set data.lags.")
    for reason, names in left_out.items():
        remedy = " data.inputs can name them." if reason in (_DATES, _IDS) else ""
        if names:
            notes.append(f"Left out columns {reason}: {listing(names).removesuffix('.')}.{remedy}")
    return kept, notes


def spaced(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]\Z|No\Z)", " ", name))


def _names_rows(choice: Choice, rows: np.ndarray) -> bool:
    """Whether the first input counts the rows and names no quantity, or holds R's row names."""
    first, *others = choice.inputs
    if first.kind(rows) != "number" or not any(one.kind(rows) in ("number", "text") for one in others):
        return False
    if counts_rows(first, rows):
        return not (first.unit() or (first.named and _QUANTITY.search(spaced(first.name))))
    values, nameless = first.rough_numbers()[rows], not first.named or fold(first.name) == "unnamed: 0"
    return nameless and others[0].named and not (values % 1 != 0).any() and pd.Index(values).is_unique


def _not_measured(column: Column, rows: np.ndarray, position: int, inputs: int) -> str | None:
    kind = column.kind(rows)
    if kind == "date" or (kind == "number" and holds_date_numbers(column, rows)):
        return _DATES
    if kind == "empty":
        return None
    if holds_remarks(column, rows):
        return _IDS
    name = spaced(column.name)
    if kind == "text" or column.has_codes(rows):
        words = pd.Series(column.words()[rows], dtype=object).dropna()
        distinct = words.nunique()
        if kind == "text":
            lone = (~words.duplicated(keep=False)).mean()
            return _IDS if lone == 1 or (distinct > max(10, len(words) / 2) and lone > _MOST_LONE) else None
        if distinct == len(words) and inputs > 1 and not words.str.contains(r"[.,]").any():
            return _IDS
    values = column.rough_numbers()[rows]
    values = values[np.isfinite(values)]
    if (np.rint(values) != values).any() or not len(values):
        return None
    distinct = len(np.unique(values))
    if ID_NAME.fullmatch(name) and distinct > min(DESIGN_LEVELS, len(values) / 2):
        return _IDS
    # Evenly spaced values alone prove nothing: doses, days and designs have them too.
    if not column.named:
        return _IDS if position == 0 and inputs > 1 and counts_rows(column, rows) else None
    dense = distinct == len(values) and np.ptp(values) < 2 * (rows[-1] + 1)
    return _IDS if dense and _COUNTER_NAME.fullmatch(name) and (inputs > 1 or name != "n") else None


def holds_date_numbers(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    """Whether a column that is named as a date holds numbers such as 45322 or 20240131."""
    if not _DATE_NAME.fullmatch(fold(column.name)):
        return False
    values = pd.Series(column.rough_numbers()[rows]).dropna()
    return any(values.between(low, high).all() for low, high in _DATE_SPANS)
