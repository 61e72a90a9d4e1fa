"""The dataset of a forecast. Its test rows are the latest, so training never sees the future."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.choosing import Choice
from bptorch.data.dataset import Dataset
from bptorch.data.notes import reading_notes, unit_notes
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.sources import Sources
from bptorch.data.splits import check_enough, fixed_split, held_out_count
from bptorch.data.targets import check_varies
from bptorch.errors import InputError
from bptorch.forecast.timeline import Timeline, check_follows, find_timeline, time_columns
from bptorch.forecast.windows import windows_of
from bptorch.model.fitted import Window
from bptorch.tables.limits import CELLS, COLUMNS
from bptorch.tables.table import counted, listing


def forecast_dataset(sources: Sources, choice: Choice, settings: DataSettings) -> Dataset:
    window = Window(settings.lags or 1, settings.horizon)
    series = {column.name: sources.numbers(column) for column in choice.targets}
    names, label = list(series), sources.main.origin.label
    timeline = _joined_timeline(sources, names + choice.dropped)
    history = window.lags + window.horizon - 1
    spent = (
        f"data.lags={window.lags} and data.horizon={window.horizon} use {counted(history, 'row')} as history."
    )
    if history >= len(sources.main):
        raise InputError(f"Too few rows: {label} has {len(sources.main)}, and {spent}")
    width = window.lags * (len(names) + len(choice.inputs) * choice.inputs_named)
    COLUMNS.check(width, "The table of lags", "Lower data.lags.")
    CELLS.check(width * len(timeline.order), "The table of lags", "Lower data.lags.")

    windows = windows_of(timeline.order, series.values(), window)
    targets = pd.DataFrame({name: windows.earlier(values) for name, values in series.items()})
    labelled = targets.notna().all(axis=1).to_numpy()
    targets.loc[~labelled] = np.nan
    parts = np.split(labelled, [len(sources.main) - history] if len(sources.tables) > 1 else [])
    last = settings.test_last or held_out_count(int(labelled.sum()), settings.held_out_share) or None
    split = fixed_split(parts, last)
    check_enough(split, label, names, spent)
    train = np.flatnonzero(split == "train")
    check_varies(targets, train)

    past = np.sort(timeline.order[: windows.positions[train[-1]] - window.horizon + 1])
    others, left_out = screen_inputs(choice, past, "merge") if choice.inputs_named else ([], [])
    series |= {column.name: sources.values(column, past, None, "merge")[0] for column in others}
    order_by = list(timeline.order_by)
    not_time = [one.name for one in time_columns(sources.main) if one.name not in order_by]
    window = replace(window, series=list(series), order_by=order_by, not_time=not_time)
    windows = replace(windows, window=window)
    if not choice.inputs_named and (
        unused := [one.name for one in choice.inputs if one.name not in order_by]
    ):
        left_out.append(f"Other columns are used only if data.inputs names them: {listing(unused)}.")
    history_read = {name: values[timeline.order[: windows.known]] for name, values in series.items()}
    notes = [
        *sources.notes,
        *timeline.notes,
        f"Forecasting {listing(names)} {counted(window.horizon, 'step')} ahead from the last "
        f"{counted(window.lags, 'value')} of {listing(series)}.",
        f"The first {counted(history, 'row')} only serve{'s' * (history == 1)} as history.",
        *left_out,
        *unit_notes([one for one in choice.targets + others if series[one.name].dtype != object]),
        *reading_notes(history_read, np.arange(len(past))),
        *windows.notes(),
    ]
    cells = windows.cells(sources.cells(), timeline).iloc[windows.positions]
    latest = {}
    for name in names:  # the last value that is known, where the one just before is missing
        filled = np.empty(len(timeline.order))
        filled[timeline.order] = pd.Series(series[name][timeline.order]).ffill().bfill()
        latest[name] = windows.earlier(filled, window.horizon)
    dates = {one.name for one in others if one.kind(past) == "date"}
    return Dataset(
        name=sources.name,
        task="regression",
        cells=cells,
        inputs=windows.inputs(series).set_axis(cells.index),
        targets=targets.set_axis(cells.index),
        split=split,
        notes=notes,
        window=window,
        units={name: sources.main.column(one).unit() for name, (one, _) in window.inputs.items()}
        | {one.name: one.unit() for one in choice.targets},
        last_value=pd.DataFrame(latest, index=cells.index),
        dates=frozenset(name for name, (one, _) in window.inputs.items() if one in dates),
    )


def _joined_timeline(sources: Sources, excluded: list[str]) -> Timeline:
    """The order of all the rows: the training table's, and then the test table's."""
    first = find_timeline(sources.main, excluded)
    if len(sources.tables) == 1:
        return first
    second = find_timeline(sources.tables[1], excluded, first.order_by)
    check_follows(first, second, sources.tables[1].origin.label)
    order = np.append(first.order, second.order + len(first.order))
    notes = tuple(dict.fromkeys(first.notes + second.notes))
    if first.times is None or second.times is None or first.times.dtype != second.times.dtype:
        return Timeline(order, notes=notes, order_by=first.order_by)
    return replace(first, order=order, times=np.append(first.times, second.times), notes=notes)
