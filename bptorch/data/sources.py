"""The table of a run, and the table of its test rows if they have their own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bptorch.data.bundled import bundled_table
from bptorch.data.labels import respelt, spelling_notes, spellings_of
from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.tables.column import Column
from bptorch.tables.limits import CATEGORIES
from bptorch.tables.reading import read_table
from bptorch.tables.table import Table, counted
from bptorch.tables.units import in_unit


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

    def numbers(self, column: Column, dates: bool = False) -> np.ndarray:
        """Floats, all in the first table's unit. With ``dates``, those count as days."""
        first, *others = (part.measurements() if dates else part.numbers() for part in self.parts(column))
        if not others or np.isnan(first).all():  # not copied, which halves the memory of a large table
            return np.concatenate([first, *others]) if others else first
        span = np.nanmin(first), np.nanmax(first)
        return np.concatenate(
            [first, *(in_unit(part, column.unit(), *span) for part in self.parts(column)[1:])]
        )

    def categories(
        self, column: Column, rows: np.ndarray, target: pd.DataFrame | None, policy: str
    ) -> tuple[np.ndarray, list[str]]:
        """Each cell's category, and notes. The training ``rows``, which ``target`` has, decide."""
        spellings = spellings_of(column.words_of(rows), target, policy)
        words = np.concatenate([part.words(spellings) for part in self.parts(column)])
        return respelt(pd.Series(words, dtype=object), spellings), spelling_notes(column.name, spellings)

    def values(
        self, column: Column, rows: np.ndarray, target: pd.DataFrame | None, policy: str
    ) -> tuple[np.ndarray, list[str]]:
        """An input's floats or ``categories``."""
        if column.kind(rows) != "text":
            return self.numbers(column, dates=True), []
        values, notes = self.categories(column, rows, target, policy)
        CATEGORIES.check(
            pd.Series(values[rows]).nunique(), f"Column '{column.name}'", "Leave it out with data.drop."
        )
        return values, notes

    def cells(self) -> pd.DataFrame:
        frames = [self.main.cells()]
        for table in self.tables[1:]:
            ours = {found.name: name for name in self.main.names if (found := table.find(name))}
            frames.append(table.cells()[list(ours)].rename(columns=ours))
        return pd.concat(frames) if len(frames) > 1 else frames[0]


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
