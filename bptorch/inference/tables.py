"""A model's predictions for the rows of a user's table."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import pandas as pd

from bptorch.data.notes import unit_notes
from bptorch.errors import InputError
from bptorch.forecast.layouts import as_one_series, dated
from bptorch.forecast.steps import coming
from bptorch.forecast.timeline import find_timeline, with_missing_times
from bptorch.forecast.windows import windows_of
from bptorch.messages import Message, listing
from bptorch.model.answers import WARNING_COLUMN, named_apart, prediction_columns, row_warnings, source_column
from bptorch.model.core import CoreModel, no_interval
from bptorch.model.inputs import Input, suits
from bptorch.model.uncertainty import LEVEL
from bptorch.tables.reading import read_table
from bptorch.tables.table import Table


class Predictions(NamedTuple):
    frame: pd.DataFrame  # the table's rows as given, with their predictions and warnings
    notes: list[Message]
    cells: pd.DataFrame  # only the rows that the arrays have; a forecast's first rows are just history
    inputs: pd.DataFrame  # the same rows, as the model reads them
    values: np.ndarray
    margins: np.ndarray | None


def predict_table(
    model: CoreModel,
    source: Any,
    sheet: str | None = None,
    range: str | None = None,
    level: float | None = LEVEL,
    **hints: str,
) -> Predictions:
    cells, inputs, notes = read_inputs(model, source, sheet, range, **hints)
    numbers = model.read(inputs)
    scored = model.at_horizon
    origins = np.arange(len(inputs))
    values = scored.values(numbers)
    margins = None if level is None else scored.margins(numbers, values, level)
    if level is not None and margins is None and scored.uncertainty.residuals is not None:
        notes.append(no_interval(scored, level))
    if (window := model.window) and window.every_step:  # every future step uses the last row's inputs
        steps = slice(-window.horizon, None)
        future_values, future_margins = coming(model, numbers, level)
        values[steps] = future_values
        origins[steps] = origins[-1]
        if margins is not None:
            margins[steps] = future_margins
    warnings, warning_notes = row_warnings(model, inputs.iloc[origins], numbers[origins], values)
    if window and window.known:
        warnings[np.isnan(values[:, 0])] = f"no forecast: it needs {listing(window.known)} up to this time"
    added = prediction_columns(model, values, margins, cells.columns, level)
    added |= named_apart([(WARNING_COLUMN, warnings)], [*cells.columns, *added])
    results = pd.DataFrame(added, index=inputs.index).reindex(np.arange(len(cells)))
    frame = pd.concat([cells.reset_index(drop=True), results], axis=1).set_axis(cells.index)
    return Predictions(frame, notes + warning_notes, cells.iloc[inputs.index], inputs, values, margins)


def forecast(model: CoreModel, series: Any, level: float | None) -> pd.DataFrame:
    if not model.window:
        raise InputError(
            "not_a_forecast", "This model is not a forecast. Use predict, or train with data.lags=auto."
        )
    if not isinstance(series, str | PathLike | pd.DataFrame):
        series = pd.DataFrame(series)
        names = model.window.series + model.window.known
        if series.shape[1] != len(names):
            raise InputError(
                "series_columns_missing",
                "This forecast needs a column for each of: {names}.",
                names=list(names),
            )
        series = series.set_axis(names, axis=1)
    found = predict_table(model, series, level=level)
    for note in found.notes:
        if note.warning:
            warn(note, stacklevel=3)
    frame = found.frame.reset_index(drop=True)
    dates = dated(series).select_dtypes("datetime") if isinstance(series, pd.DataFrame) else ()
    return frame.assign(
        **{name: pd.to_datetime(frame[name], format="ISO8601") for name in dates if name in frame}
    )


def read_inputs(
    model: CoreModel,
    source: str | Path | pd.DataFrame,
    sheet: str | None = None,
    range: str | None = None,
    **hints: str,
) -> tuple[pd.DataFrame, pd.DataFrame, list[Message]]:
    """A table's cells, the model's inputs, and notes.

    The inputs' index is each row's position in the cells.
    """
    window = model.window
    items = {source_column(model, item.name): item for item in model.inputs}
    targets = model.targets.names if window else []
    items = {name: item for name, item in items.items() if not (window and name in window.calendar)}
    names = list(dict.fromkeys([*targets, *items]))
    if isinstance(source, pd.DataFrame):
        table = Table.of(dated(source) if window else source, "the data frame")
    else:
        table = read_table(Path(source), sheet, range, expected=names, every_row=not window, **hints)
    table = table.supplying([*names, *model.targets.names])
    if window and window.every_step and not all(map(table.find, names)):
        table = as_one_series(table).supplying(names)
    table = (
        _with_names(table, names)
        if model.schema.named or all(map(table.find, names))
        else _in_order(table, items)
    )
    read = {name: table.column(name).numbers() for name in targets}
    read |= {
        name: item.parse(table.column(name))
        for name, item in items.items()
        if name not in targets or item.features
    }
    numeric = [table.column(name) for name in names if read[name].dtype != object]
    notes = table.notes + unit_notes(numeric, as_in_training=True)
    if window is None:
        return table.cells(), pd.DataFrame(read, copy=False), notes
    timeline = find_timeline(table, [*targets, *window.not_time], window.order_by)
    timeline = with_missing_times(timeline) if window.every_step else timeline
    windows = windows_of(timeline, {name: read[name] for name in targets}, window)
    if windows.known < window.lags:
        raise InputError(
            "too_few_lags",
            "Too few rows: the model forecasts from the last {values:#value} of {targets}, and "
            "{table} has {known}.",
            values=window.lags,
            targets=list(targets),
            table=table.origin.label,
            known=windows.known,
        )
    series = windows.in_time(read)
    inputs = windows.inputs(windows.filled(series)).set_axis(windows.positions)
    return windows.cells(table.cells()), inputs, [*notes, *timeline.notes, *windows.notes(series)]


def _in_order(table: Table, items: dict[str, Input]) -> Table:
    """The table with its columns named after the inputs, for a model that has no names of its own.

    If the table has extra columns, exactly one run of adjacent columns must lie in the inputs' ranges.
    """
    count = len(items)
    width = len(table.columns)
    starts = [
        start
        for start in range(width - count + 1)
        if width == count or all(map(suits, items.values(), table.columns[start:]))
    ]
    if len(starts) != 1:
        raise InputError(
            "unnamed_inputs_unclear",
            "The network has {inputs:#input} and no names for them, and {table} has "
            "{columns:#column}. Give just the inputs in order, or use data.range.",
            inputs=count,
            table=table.origin.label,
            columns=width,
        )
    chosen = table.names[starts[0] : starts[0] + count]
    names = dict(zip(chosen, items, strict=True))
    columns = [
        replace(column, name=names.get(column.name, column.name))
        for column in table.columns
        if column.name in names or column.name not in items
    ]
    note = Message(
        "inputs_in_order", "The network's inputs were taken to be, in order: {names:20}.", names=list(chosen)
    )
    return replace(table, columns=columns, notes=[*table.notes, note])


def _with_names(table: Table, names: list[str]) -> Table:
    """The table, after checking that it has exactly one column for each name."""
    label = table.origin.label
    if not table.has_header and len(table.columns) == len(names):
        return table if table.names == names else table.renamed(names)
    found = {name: table.find(name) for name in names}
    if missing := [name for name, column in found.items() if column is None]:
        if not table.has_header:
            raise InputError(
                "header_missing",
                "{table} has {columns:#column} and no names for them. Add a row of names, or give "
                "just the model's inputs in this order: {names:60}.",
                table=label,
                columns=len(table.columns),
                names=list(names),
            )
        raise InputError(
            "inputs_missing",
            "The model needs {names:60}, which {table} lacks. Its columns are: {other_names:60}.",
            names=[repr(name) for name in missing],
            table=label,
            other_names=list(table.names),
        )
    for name, column in found.items():
        if column and column.name in table.repeated and f"{name} (2)" not in names:
            raise InputError(
                "input_repeated_in_table",
                "The model's input '{name}' stands more than once in {table}.",
                name=name,
                table=label,
            )
    return table
