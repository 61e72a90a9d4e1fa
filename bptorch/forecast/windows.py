"""A series as rows: each row's inputs are values from the rows before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.errors import InputError
from bptorch.forecast.calendars import year_and_part
from bptorch.forecast.timeline import Timeline, later_times, written
from bptorch.messages import Message
from bptorch.model.window import CALENDAR, Window

_JUMP = 4  # an outlier changes by more than this multiple of the largest recent change
_RECENT = 60  # the earlier steps that count as recent
_FEWEST = 12  # the fewest earlier changes that are needed to find an outlier
_NO_EVENT = "(none)"


@dataclass(frozen=True)
class Windows:
    """The rows that can be forecast: from the first with a whole window to a horizon past the last value."""

    timeline: Timeline
    known: int  # how many of its times run up to the last value of the target
    window: Window
    targets: list[str]

    @property
    def positions(self) -> np.ndarray:
        """The rows' positions in time. The last ones may lie past the table's end.

        If every step is forecast, all future steps are included, even when the series is short.
        """
        first = self.window.lags + self.window.horizon - 1
        return np.arange(
            min(first, self.known) if self.window.every_step else first, self.known + self.window.horizon
        )

    def in_time(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """The table's columns, with a row for each time up to the last that is forecast."""
        times = np.arange(self.known + self.window.horizon)
        order = np.append(self.timeline.order, np.full(len(times), -1))[times]
        frame = pd.DataFrame(
            {name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}
        )
        frame = frame.reindex(order).set_axis(times)
        for name in set(self.window.events) & set(columns):
            empty = (frame[name].isna() | frame[name].eq("")) & (times < len(self.timeline.order))
            frame[name] = frame[name].mask(empty, _NO_EVENT if frame[name].dtype == object else 0.0)
        return frame

    def _outliers(self, series: pd.DataFrame) -> pd.DataFrame:
        """Which values jump far more than any recent value did.

        Only earlier values decide. So after a level shift, the first value is an outlier and the second is
        valid.
        """
        changes = series[self.targets].ffill().diff().abs()
        season = self.window.season
        limits = _JUMP * changes.rolling(max(_RECENT, season + 1), max(_FEWEST, season + 1)).max().shift()
        steady = series[self.targets].rolling(2).count() == 2
        for name in self.window.known:  # a change there may explain the jump
            steady &= (series[name] == series[name].shift()).to_numpy()[:, None]
        return (changes > limits) & (limits > 0) & steady

    def filled(self, series: pd.DataFrame) -> pd.DataFrame:
        """``in_time``'s frame with the calendar, and with no gap up to the last value."""
        if not self.window.every_step:
            return series
        series = series.assign(**dict(series[self.targets].mask(self._outliers(series)).items()))
        for name, values in series.iloc[: self.known].items():
            series.loc[: self.known - 1, name] = _from_earlier(values, self.window.season)
        for name in self.window.calendar:
            series[name] = (
                pd.DatetimeIndex(self._times(len(series))).strftime(CALENDAR[name]).to_numpy(object)
            )
        return series

    def inputs(self, series: pd.DataFrame) -> pd.DataFrame:
        arrays = {name: values.to_numpy() for name, values in series.items()}
        lags = self.window.inputs.items()
        columns = {name: arrays[source][(self.positions - back).clip(0)] for name, (source, back) in lags}
        return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})

    def cells(self, cells: pd.DataFrame) -> pd.DataFrame:
        """All of the table's cells, oldest first, with rows for the times that it lacks."""
        order = self.timeline.order
        column = self.timeline.column
        order = np.append(order, np.full(max(0, self.known + self.window.horizon - len(order)), -1))
        longer = cells.reset_index(drop=True).reindex(order)
        added = order < 0
        if column is not None and added.any() and len(self.timeline.order) > 1:
            time_cells = longer[column.name].to_numpy(object, copy=True)
            time_cells[added] = written(self._times(len(order))[added], column)
            longer[column.name] = pd.Series(time_cells, longer.index, object)
        elif self.timeline.times is not None and added.any() and len(names := self.timeline.order_by) == 2:
            parts = year_and_part(self._times(len(order))[added], names[1])
            for name, part in zip(names, parts, strict=True):
                longer[name] = longer[name].astype(object)
                longer.loc[added, name] = part
        return longer.set_axis(np.where(added, cells.index.max() + added.cumsum(), cells.index[order]))

    def notes(self, series: pd.DataFrame) -> list[Message]:
        """The notes on the series, which is given as ``in_time``'s frame."""
        window = self.window
        future = series.iloc[self.known :]
        notes = [
            Message(
                "forecast_length",
                "The forecast runs {steps:#step} past the last known value.",
                steps=window.horizon,
            )
        ]
        if (beyond := len(self.timeline.order) - self.known - window.horizon) > 0:
            notes.append(
                Message(
                    "rows_past_horizon",
                    "It does not reach the last {rows:#row}: that needs a longer data.horizon.",
                    rows=beyond,
                    overrides=[{"data.horizon": window.horizon + beyond}],
                )
            )
        if unused := [name for name in window.series if future[name].notna().any()]:
            notes.append(
                Message(
                    "later_values_unused",
                    "The later values of {unused} are not used. To use them, train with data.known.",
                    unused=list(unused),
                    warning=True,
                )
            )
        if window.every_step and (
            gaps := [
                f"{name} ({count:,})" for name, count in series[: self.known].isna().sum().items() if count
            ]
        ):
            notes.append(
                Message("series_gaps_filled", "Gaps are filled from earlier values: {gaps}.", gaps=list(gaps))
            )
        if window.every_step and len(
            outliers := series[self.targets].where(self._outliers(series)).stack().dropna()
        ):
            values = [f"{name} = {value:g}" for (_, name), value in outliers.items()]
            notes.append(
                Message(
                    "series_outliers",
                    "Outliers count as gaps: {values}. A new level counts from its second value.",
                    values=list(values),
                    warning=True,
                )
            )
        if lacking := [name for name in window.known if future[name].isna().any()]:
            step = int(future[lacking].isna().any(axis=1).argmax()) + 1
            notes.append(
                Message(
                    "known_values_missing",
                    "There is no forecast from step {step} on, as it needs {lacking}. Add rows with "
                    "those values.",
                    step=step,
                    lacking=list(lacking),
                    warning=True,
                )
            )
        return notes

    def _times(self, count: int) -> np.ndarray:
        times = self.timeline.times
        later = None if times is None else later_times(self.timeline, max(count - len(times), 0))
        if times is None or later is None or (self.window.calendar and times.dtype.kind != "M"):
            raise InputError(
                "calendar_needs_dates",
                "This forecast uses the calendar, so the series needs a column of dates.",
            )
        return np.append(times, later)[:count]


def _from_earlier(values: pd.Series, season: int) -> np.ndarray:
    """Fill each gap with the value before it, plus the change that the same step had a season earlier."""
    if values.dtype == object or season == 1:
        return values.ffill().to_numpy()
    filled = values.to_numpy(copy=True)
    lowest = values.cummin().ffill().to_numpy()
    for time in np.flatnonzero(np.isnan(filled[1:])) + 1:
        change = np.nan_to_num(filled[time - season] - filled[time - season - 1]) if time > season else 0
        floor = lowest[time] / 2 if lowest[time] >= 0 else -np.inf  # a positive series stays positive
        filled[time] = max(filled[time - 1] + change, floor)
    return filled


def windows_of(timeline: Timeline, targets: dict[str, np.ndarray], window: Window) -> Windows:
    present = np.append(~np.isnan(np.column_stack(list(targets.values()))).any(axis=1), False)
    known = int(np.flatnonzero(present[timeline.order]).max(initial=-1)) + 1
    return Windows(timeline, known, window, list(targets))


def future_rows(dataset: Dataset) -> np.ndarray:
    """The rows after the last known value."""
    return np.arange(np.flatnonzero(dataset.split != "unlabelled")[-1] + 1, len(dataset.split))


def time_labels(dataset: Dataset) -> tuple[str, np.ndarray]:
    """The name and cells of the column that gives every row's time, future rows too; else the row numbers."""
    names = dataset.window.order_by if dataset.window else []
    if len(names) == 1 and dataset.cells[names[0]].notna().all():
        return names[0], dataset.cells[names[0]].to_numpy(dtype=object)
    return "row", dataset.cells.index.to_numpy()
