"""What the user is told about how the columns were read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.messages import listing
from bptorch.model.inputs import MISSING_CODES
from bptorch.tables.column import Column


def unit_notes(columns: Sequence[Column], percent: str = "5% being 0.05") -> list[str]:
    units = [
        one.name + f" ({unit})" * (f"({unit})" not in one.name) for one in columns if (unit := one.unit())
    ]
    return [f"Read as numbers without their unit, {percent}: {listing(units)}."] if units else []


def reading_notes(values: dict[str, np.ndarray], rows: np.ndarray) -> list[str]:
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
    notes = (
        ("Read as categories: {}.", [f"{name} ({len(words)})" for name, words in known.items()]),
        ("Missing cells are filled with the training rows' average: {}.", gaps),
        ("Categories that no training row has count as missing: {}.", unseen),
        ("Read as a number: {}. If it stands for a missing value, empty those cells.", coded),
    )
    return [sentence.format(listing(items)) for sentence, items in notes if items]
