"""The table of a run, and the table of its test rows if they have their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bptorch.data.bundled import bundled_table
from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.tables.column import Column
from bptorch.tables.limits import CATEGORIES
from bptorch.tables.reading import read_table
from bptorch.tables.table import Table, counted, listing


@dataclass(frozen=True)
class Sources:
    """Tables whose rows follow one another. The first holds the training rows and names the columns."""

    name: str
    tables: list[Table]

    @property
    def main(self) -> Table:
        return self.tables[0]

    @property
    def notes(self) -> list[str]:
        return [note for table in self.tables for note in table.notes]

    @property
    def row_numbers(self) -> np.ndarray:
        return np.concatenate([table.origin.rows for table in self.tables])

    def parts(self, column: Column) -> list[Column]:
        return [column, *(table.column(column.name) for table in self.tables[1:])]

    def numbers(self, column: Column) -> np.ndarray:
        return np.concatenate([part.numbers() for part in self.parts(column)])

    def values(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """An input's floats or categories. The training ``rows`` decide which, and how they are spelt."""
        if column.kind(rows) != "text":
            return np.concatenate([part.measurements() for part in self.parts(column)])
        known = column.categories(rows)
        CATEGORIES.check(len(known), f"Column '{column.name}'", "Leave it out with data.drop.")
        return np.concatenate([part.words(known) for part in self.parts(column)])

    def cells(self) -> pd.DataFrame:
        frames = [self.main.cells()]
        for table in self.tables[1:]:
            ours = {found.name: name for name in self.main.names if (found := table.find(name))}
            frames.append(table.cells()[list(ours)].rename(columns=ours))
        return pd.concat(frames) if len(frames) > 1 else frames[0]


def read_sources(settings: DataSettings) -> Sources:
    if settings.path is None:
        name, table = settings.name, bundled_table(settings.name)
    else:
        held_back = None if settings.test_path else settings.test_sheet
        name = Path(settings.path).name
        table = read_table(settings.path, settings.sheet, settings.range, other_sheet=held_back)
    test_path = settings.test_path or (settings.path if settings.test_sheet is not None else None)
    if test_path is None:
        return Sources(name, [table])
    test = read_table(test_path, settings.test_sheet, expected=table.names)
    same_file = settings.path and Path(test_path).expanduser().samefile(Path(settings.path).expanduser())
    if same_file and test.origin.label == table.origin.label:
        raise InputError(f"The test rows and the training rows are both {table.origin.label}.")
    if not (test.has_header and table.has_header):
        if len(test.columns) != len(table.columns):
            raise InputError(
                f"{test.origin.label} has {counted(len(test.columns), 'column')} and {table.origin.label} has "
                f"{len(table.columns)}, and there are no names to match them by."
            )
        test = test if test.names == table.names else test.renamed(table.names)
    return Sources(name, [table, test])


def reading_notes(columns: Sequence[Column], values: dict[str, np.ndarray], rows: np.ndarray) -> list[str]:
    """How these inputs were read, and what will be filled."""
    worded = [column for column in columns if values[column.name].dtype == object]
    units = [
        f"{one.name} ({one.unit()})" for one in columns if values[one.name].dtype != object and one.unit()
    ]
    sizes = {one.name: pd.Series(values[one.name][rows], dtype=object).nunique() for one in worded}
    unified = [
        one.name for one in worded if pd.Series(one.words()[rows], dtype=object).nunique() > sizes[one.name]
    ]
    gaps = [f"{one.name} ({count:,})" for one in columns if (count := pd.isna(values[one.name]).sum())]
    unseen = [
        f"'{word}' in {name}"
        for name in sizes
        for word in sorted(set(values[name]) - set(values[name][rows]) - {None})
    ]
    notes = (
        ("Read as categories: {}.", [f"{name} ({size})" for name, size in sizes.items()]),
        ("Spellings that differ only in case, spacing or a full stop count as one in: {}.", unified),
        ("Read as numbers without their unit, 5% being 0.05: {}.", units),
        ("Missing cells are filled with the training rows' average: {}.", gaps),
        ("Categories that no training row has count as missing: {}.", unseen),
    )
    return [sentence.format(listing(items)) for sentence, items in notes if items]
