"""A series as rows: each row's inputs are values from the rows before it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bptorch.data.timeline import Timeline, following
from bptorch.model.fitted import Window
from bptorch.tables.table import counted

_LAG_NAME = re.compile(r"(.*) \(t-\d+\)", re.S)


def lag_name(column: str, steps: int) -> str:
    """The input that is ``column``, so many steps before the row that is forecast."""
    return f"{column} (t-{steps})"


def lagged_columns(inputs: Iterable[str]) -> dict[str, str]:
    """For each of a forecast's inputs, the column it is a lag of."""
    return {name: match[1] if (match := _LAG_NAME.fullmatch(name)) else name for name in inputs}


@dataclass(frozen=True)
class Windows:
    """The rows that can be forecast: from the first with a whole window to a horizon past the last value."""

    order: np.ndarray  # the table's rows, oldest first
    known: int  # how many of them run up to the last value of the target
    window: Window

    @property
    def positions(self) -> np.ndarray:
        """Places in ``order``; the last may lie past its end."""
        return np.arange(self.window.lags + self.window.horizon - 1, self.known + self.window.horizon)

    def earlier(self, values: np.ndarray, steps: int = 0) -> np.ndarray:
        """A column of the table, as it was so many steps before each row."""
        padded = np.append(values[self.order], np.full(self.window.horizon, np.nan))
        return padded[self.positions - steps]

    def inputs(self, series: dict[str, np.ndarray]) -> pd.DataFrame:
        steps = range(self.window.horizon, self.window.horizon + self.window.lags)
        columns = {
            lag_name(name, back): self.earlier(values, back)
            for name, values in series.items()
            for back in steps
        }
        return pd.DataFrame(columns, copy=False)

    def cells(self, cells: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
        """All of the table's cells, oldest first, and then any rows that lie past its end."""
        added = max(0, self.known + self.window.horizon - len(self.order))
        numbers = np.append(cells.index[self.order], cells.index.max() + 1 + np.arange(added))
        longer = cells.iloc[self.order].reset_index(drop=True).reindex(range(len(numbers)))
        if timeline.column is not None and added:
            name = timeline.column.name
            longer[name] = pd.Series([*longer[name].iloc[:-added], *following(timeline, added)], dtype=object)
        return longer.set_axis(numbers)

    def notes(self) -> list[str]:
        horizon = self.window.horizon
        notes = [f"The forecast runs {counted(horizon, 'step')} past the last known value."]
        if (beyond := len(self.order) - self.known - horizon) > 0:
            notes.append(
                f"It does not reach the last {counted(beyond, 'row')}: that needs a longer data.horizon."
            )
        return notes


def windows_of(order: np.ndarray, targets: Iterable[np.ndarray], window: Window) -> Windows:
    present = ~np.isnan(np.column_stack(list(targets))).any(axis=1)
    return Windows(order, int(np.flatnonzero(present[order]).max(initial=-1)) + 1, window)
