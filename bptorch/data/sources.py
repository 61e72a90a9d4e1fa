"""The table of a run, and the table of its test rows if they have their own."""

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
from bptorch.tables.table import Table, counted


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
        return _joined([part.numbers() for part in self.parts(column)])

    def values(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """An input's floats or categories. The training ``rows`` decide which, and how they are spelt."""
        if column.kind(rows) != "text":
            return _joined([part.measurements() for part in self.parts(column)])
        known = column.categories(rows)
        CATEGORIES.check(len(known), f"Column '{column.name}'", "Leave it out with data.drop.")
        return _joined([part.words(known) for part in self.parts(column)])

    def cells(self) -> pd.DataFrame:
        frames = [self.main.cells()]
        for table in self.tables[1:]:
            ours = {found.name: name for name in self.main.names if (found := table.find(name))}
            frames.append(table.cells()[list(ours)].rename(columns=ours))
        return pd.concat(frames) if len(frames) > 1 else frames[0]


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """A single part is not copied, which halves the memory that a large table keeps."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_sources(settings: DataSettings, frame: pd.DataFrame | None = None) -> Sources:
    if frame is not None:
        name, table = "data frame", Table.of(frame, "the data frame")
    elif settings.path is None:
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
                f"{test.origin.label} has {counted(len(test.columns), 'column')} and {table.origin.label} "
                f"has {len(table.columns)}, and there are no names to match them by."
            )
        test = test if test.names == table.names else test.renamed(table.names)
    return Sources(name, [table, test])
