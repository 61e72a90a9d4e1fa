"""Which columns are not measurements, judged by the training rows alone."""

import numpy as np
import pandas as pd

from bptorch.data.choosing import counts_rows, holds_remarks
from bptorch.data.column_names import (
    COUNTER_NAME,
    DATE_NAME,
    DESIGN_NAME,
    ID_NAME,
    QUANTITY_NAME,
    has_unit,
    spaced,
)
from bptorch.data.labels import spellings_of
from bptorch.data.roles import Reason, Role, Roles
from bptorch.messages import Message
from bptorch.names import fold
from bptorch.tables.column import Column

# Spreadsheets' day counts, 202401, 20240131, and Unix seconds and milliseconds.
_DATE_SPANS = ((10_000, 80_000), (190_001, 210_012), (19_000_101, 21_001_231), (1e8, 4e9), (1e11, 4e12))

DESIGN_LEVELS = 8  # a column named ID with so few values may be an inner diameter
_FEW_LEVELS = 4
_ROWS_PER_NUMBER = 4
_COUNT_NAMES = ("n", "no", "num", "number", "index")  # repeated values of these are amounts
_MOST_SINGLETONS = 0.3  # the largest fraction of a categorical column's cells whose word occurs only once


def screen_inputs(
    roles: Roles, rows: np.ndarray, policy: str, target: pd.DataFrame | None = None
) -> tuple[Roles, list[Message]]:
    """The roles without the inputs that are not measurements, and notes.

    ``policy`` and ``target`` are passed to ``spellings_of``.
    """

    def is_constant(column: Column) -> bool:
        if column.kind(rows) == "text":
            return len(set(spellings_of(column.words_of(rows), target, policy).values())) == 1
        values = column.measurements()[rows]
        return bool(np.nanmin(values) == np.nanmax(values))

    def reason_to_drop(column: Column, position: int) -> Reason | None:
        if column.kind(rows) == "empty":
            return Reason.EMPTY
        if not roles.inputs_named:
            if position == 0 and roles.guesses and _names_rows(roles, rows):
                return Reason.IDENTIFIER
            if reason := _not_measured(column, rows, position, len(roles.inputs)):
                return reason
        return Reason.CONSTANT if is_constant(column) else None

    reasons = {column.name: reason_to_drop(column, position) for position, column in enumerate(roles.inputs)}
    screened = roles
    notes = []
    for reason in filter(None, dict.fromkeys(reasons.values())):
        screened = screened.assigned(
            [name for name in reasons if reasons[name] is reason], Role.UNUSED, reason
        )
    if len(roles.inputs) > 1 and not roles.inputs_named:
        first = roles.inputs[0]
        if not reasons[first.name] and counts_rows(first, rows):
            notes.append(
                Message(
                    "row_number_kept",
                    "'{column}' rises like a row number but was kept; data.drop leaves it out.",
                    column=first.name,
                    overrides=[{"data.drop": [*roles.names(Reason.DROPPED), first.name]}],
                )
            )
    dates = screened.names(Reason.DATES)
    if not screened.inputs and dates and not is_constant(roles.table.column(dates[0])):
        screened = screened.assigned(dates[:1], Role.INPUT, Reason.ONLY_DATE)
        notes.append(
            Message(
                "only_date_input",
                "The only input is the date '{date}', as days. For a forecast, set data.lags.",
                date=dates[0],
                overrides=[{"data.lags": "auto"}],
            )
        )
    return screened, notes


def _names_rows(roles: Roles, rows: np.ndarray) -> bool:
    """Whether the first input counts the rows and names no quantity, or holds R's row names."""
    first, *others = roles.inputs
    if first.kind(rows) != "number" or not any(column.kind(rows) in ("number", "text") for column in others):
        return False
    if counts_rows(first, rows):
        return not (first.unit() or (first.named and QUANTITY_NAME.search(spaced(first.name))))
    values = first.rough_numbers()[rows]
    nameless = not first.named or fold(first.name) == "unnamed: 0"
    return nameless and others[0].named and not (values % 1 != 0).any() and pd.Index(values).is_unique


def _not_measured(column: Column, rows: np.ndarray, position: int, input_count: int) -> Reason | None:
    kind = column.kind(rows)
    if kind == "date" or (kind == "number" and holds_date_numbers(column, rows)):
        return Reason.DATES
    if holds_remarks(column, rows):
        return Reason.IDENTIFIER
    name = spaced(column.name)
    if DESIGN_NAME.fullmatch(name):
        return Reason.DESIGN
    if kind == "text" or column.has_codes(rows):
        words = pd.Series(column.words()[rows], dtype=object).dropna()
        distinct = words.nunique()
        if kind == "text":
            singleton_fraction = (~words.duplicated(keep=False)).mean()
            return (
                Reason.IDENTIFIER
                if singleton_fraction == 1
                or (distinct > max(10, len(words) / 2) and singleton_fraction > _MOST_SINGLETONS)
                else None
            )
        if distinct == len(words) and input_count > 1 and not words.str.contains(r"[.,]").any():
            return Reason.IDENTIFIER
    values = column.rough_numbers()[rows]
    values = values[np.isfinite(values)]
    if (np.rint(values) != values).any() or not len(values) or column.unit() or has_unit(column.name):
        return None
    distinct = len(np.unique(values))
    if ID_NAME.fullmatch(name) and distinct > min(DESIGN_LEVELS, len(values) / 2):
        return Reason.IDENTIFIER
    # Evenly spaced values alone prove nothing: doses, days and designs have them too.
    if not column.named:
        return Reason.IDENTIFIER if position == 0 and input_count > 1 and counts_rows(column, rows) else None
    if distinct == len(values):
        counts = values.max() < values.min() + 2 * (rows[-1] + 1) and (input_count > 1 or name != "n")
    else:  # the numbers may repeat for replicates, or begin again in each block
        many = distinct > min(DESIGN_LEVELS, len(values) / _ROWS_PER_NUMBER) and distinct > _FEW_LEVELS
        counts = (
            not QUANTITY_NAME.search(name)
            and many
            and values.min() <= 1
            and values.max() < 1.25 * distinct
            and name not in _COUNT_NAMES
        )
    return Reason.IDENTIFIER if counts and COUNTER_NAME.fullmatch(name) else None


def holds_date_numbers(column: Column, rows: np.ndarray | slice = slice(None)) -> bool:
    """Whether a column that is named as a date holds numbers such as 45322 or 20240131."""
    if not DATE_NAME.fullmatch(fold(column.name)):
        return False
    values = pd.Series(column.rough_numbers()[rows]).dropna()
    return any(values.between(low, high).all() for low, high in _DATE_SPANS)
