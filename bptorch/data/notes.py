"""What the user is told about how the columns were read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.messages import Message
from bptorch.model.inputs import MISSING_CODES
from bptorch.tables.column import Column


def unit_notes(columns: Sequence[Column], as_in_training: bool = False) -> list[Message]:
    units = [
        column.name if f"({unit})" in column.name else f"{column.name} ({unit})"
        for column in columns
        if (unit := column.unit())
    ]
    if not units:
        return []
    if as_in_training:
        return [
            Message(
                "units_as_in_training",
                "Read as numbers without their unit, and a percentage on the scale of the "
                "training table: {names}.",
                names=units,
            )
        ]
    return [Message("units", "Read as numbers without their unit, 5% being 0.05: {names}.", names=units)]


def reading_notes(values: dict[str, np.ndarray], rows: np.ndarray) -> list[Message]:
    """Which inputs are categories, and what will be filled. ``rows`` are the training rows."""
    known = {name: set(column[rows]) - {None} for name, column in values.items() if column.dtype == object}
    gaps = [f"{name} ({count:,})" for name, column in values.items() if (count := pd.isna(column).sum())]
    unseen = [
        f"'{word}' in {name}" for name in known for word in sorted({*values[name]} - {None, *known[name]})
    ]
    coded = [
        f"{lowest:g} in {name}"
        for name, column in values.items()
        if name not in known and (lowest := pd.Series(column).min()) <= -999 and lowest in MISSING_CODES
    ]
    categories = [f"{name} ({len(words)})" for name, words in known.items()]
    notes = [
        Message("categories", "Read as categories: {items}.", items=categories),
        Message(
            "gaps_filled", "Missing cells are filled with the training rows' average: {items}.", items=gaps
        ),
        Message(
            "unseen_categories",
            "Categories that no training row has count as missing: {items}.",
            items=unseen,
        ),
        Message(
            "code_as_number",
            "Read as a number: {items}. If it stands for a missing value, empty those cells.",
            items=coded,
            warning=True,
        ),
    ]
    return [note for note in notes if note.values["items"]]
