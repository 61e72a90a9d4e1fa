"""A series as rows: each row's inputs are values from the rows before it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.forecast.timeline import Timeline, following
from bptorch.model.fitted import Window
from bptorch.tables.table import counted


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
        lags = self.window.inputs.items()
        columns = {name: self.earlier(series[one], back) for name, (one, back) in lags if one in series}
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


def future_rows(dataset: Dataset) -> np.ndarray:
    """The rows after the last known value."""
    return np.arange(np.flatnonzero(dataset.split != "unlabelled")[-1] + 1, len(dataset.split))


def time_labels(dataset: Dataset) -> tuple[str, np.ndarray]:
    """The one column that tells the time of every row, the future ones too; failing that, the row numbers."""
    names = dataset.window.order_by if dataset.window else []
    if len(names) == 1 and dataset.cells[names[0]].notna().all():
        return names[0], dataset.cells[names[0]].to_numpy(dtype=object)
    return "row", dataset.cells.index.to_numpy()
