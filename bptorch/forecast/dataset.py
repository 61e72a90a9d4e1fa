"""The dataset of a forecast. Its test rows are the latest, so training never sees the future."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import SPLIT_TYPE, Dataset, Scoring, Series
from bptorch.data.notes import reading_notes, unit_notes
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.sources import Sources
from bptorch.data.splits import FEWEST_TRAINING_ROWS, check_enough, held_out_count
from bptorch.data.targets import check_varies
from bptorch.errors import InputError
from bptorch.forecast.seasons import calendar_of, season_of, usual_lags
from bptorch.forecast.timeline import Timeline, check_follows, find_timeline, time_columns, with_missing_times
from bptorch.forecast.windows import Windows, windows_of
from bptorch.messages import Message
from bptorch.model.window import HORIZON, STEPS, Window
from bptorch.tables.limits import CELLS, COLUMNS


def forecast_datasets(
    sources: Sources, roles: Roles, settings: DataSettings
) -> tuple[Dataset, Dataset | None]:
    """The dataset for scoring, and that for the saved model if it differs.

    The second has no test rows, so the whole series chooses its season and its lags.
    """
    dataset = _dataset(sources, roles, settings, tests=True)
    if not (settings.every_step and len(dataset.rows("test"))):
        return dataset, None
    whole = _dataset(sources, roles, settings, tests=False)
    return replace(dataset, scoring=Scoring.LATEST_ROWS, notes=whole.notes), whole


def _dataset(sources: Sources, roles: Roles, settings: DataSettings, tests: bool) -> Dataset:
    known = roles.columns(Role.KNOWN)
    columns = {column.name: sources.numbers(column) for column in roles.targets}
    names = list(columns)
    label = sources.main.origin.label
    horizon = settings.horizon
    timeline = _joined_timeline(sources, names + roles.names(Reason.DROPPED))
    if settings.every_step:
        timeline = _from_first_value(with_missing_times(timeline), columns.values())
    auto = settings.lags == "auto"
    window = Window(1 if auto else settings.lags, horizon, every_step=settings.every_step)
    windows = windows_of(timeline, columns, window)
    other_count = len(roles.inputs) if roles.inputs_named else 0
    _check_size(window, windows.known, len(names) + other_count + len(known), label)

    # To avoid leakage, every choice uses only the values up to the first test row's origin.
    measured = windows.in_time(columns)
    test = _test_times(windows, measured, sources, settings) if tests else np.zeros(0, int)
    gap = horizon - 1 if settings.every_step else 0
    end = int(test[0]) - gap if len(test) else windows.known
    times = None if timeline.times is None else timeline.times[: max(end, 0)]
    if settings.every_step:
        season = (
            season_of(times, measured.iloc[: max(end, 0), 0].to_numpy())
            if settings.season == "auto"
            else settings.season
        )
        window = replace(window, season=season)
    if auto:
        window = replace(window, lags=usual_lags(end, window.season, horizon), calendar=calendar_of(times))
    past_end = end if settings.every_step else end - horizon
    past = np.sort(timeline.order[: max(past_end, 1)])
    past = past[past >= 0]
    if roles.inputs_named:
        roles = screen_inputs(roles, past, "merge")[0]
    else:
        roles = roles.assigned(roles.names(Role.INPUT), Role.UNUSED, Reason.NOT_IN_FORECAST)
    clocks = [name for name in timeline.order_by if name in roles.names(Role.UNUSED)]
    roles = roles.assigned(clocks, Role.TIME, Reason.ORDER)
    others = roles.inputs
    columns |= {column.name: sources.values(column, past, None, "merge")[0] for column in others + known}
    order_by = list(timeline.order_by)
    window = replace(
        window,
        series=names + [column.name for column in others],
        known=[column.name for column in known],
        events=[column.name for column in known if _marks_events(columns[column.name][past])],
        order_by=order_by,
        not_time=[column.name for column in time_columns(sources.main) if column.name not in order_by],
    )
    _check_size(window, windows.known, len(columns), label)
    windows = replace(windows, window=window)
    given = windows.in_time(columns)
    series = windows.filled(given)
    table = sources.cells()
    cells = windows.cells(table).iloc[windows.positions]

    targets = measured.iloc[windows.positions].set_axis(cells.index)
    labelled = targets.notna().all(axis=1).to_numpy()
    split = np.where(np.isin(windows.positions, test), "test", np.where(labelled, "train", "unlabelled"))
    dates = {column.name for column in others + known if column.kind(past) == "date"}
    dataset = Dataset(
        name=sources.name,
        task="regression",
        cells=cells,
        inputs=windows.inputs(series).set_axis(cells.index),
        targets=targets.mask(np.broadcast_to(~labelled[:, None], targets.shape)),
        split=split.astype(SPLIT_TYPE),
        notes=[
            *sources.notes,
            *timeline.notes,
            *_plan(window, names),
            *roles.notes(),
            *unit_notes(
                [column for column in roles.targets + others + known if columns[column.name].dtype != object]
            ),
            *(
                []
                if settings.every_step
                else reading_notes(
                    {name: given[name].to_numpy()[: windows.known] for name in columns}, np.arange(len(past))
                )
            ),
            *windows.notes(given),
        ],
        roles=roles.listed(),
        units={
            name: sources.main.column(source).unit()
            for name, (source, _) in window.inputs.items()
            if source in columns
        }
        | {column.name: column.unit() for column in roles.targets},
        series=Series(window, series, measured, table),
        dates=frozenset(name for name, (source, _) in window.inputs.items() if source in dates),
    )
    check_enough(dataset.training_on(dataset.fit_rows).split, label, names, _history_note(window))
    check_varies(targets, dataset.fit_rows)
    return dataset


def _marks_events(values: np.ndarray) -> bool:
    """Whether a column marks events, such as holidays: it is mostly empty, and holds words or one number."""
    return pd.isna(values).mean() > 0.5 and (values.dtype == object or pd.Series(values).nunique() == 1)


def _from_first_value(timeline: Timeline, targets: Iterable[np.ndarray]) -> Timeline:
    """Drop the times before the targets' first value, because no earlier value could fill them."""
    complete = ~np.isnan(np.column_stack(list(targets))).any(axis=1)
    first = int((complete[timeline.order] & (timeline.order >= 0)).argmax())
    return replace(
        timeline,
        order=timeline.order[first:],
        times=None if timeline.times is None else timeline.times[first:],
    )


def _test_times(
    windows: Windows, measured: pd.DataFrame, sources: Sources, settings: DataSettings
) -> np.ndarray:
    times = windows.positions[measured.notna().all(axis=1).to_numpy()[windows.positions]]
    if len(sources.tables) > 1:
        if not len(times := times[windows.timeline.order[times] >= len(sources.main)]):
            raise InputError(
                "no_test_targets",
                "No test row has a value for the target. To predict such rows, use predict.",
            )
        return times
    spare = FEWEST_TRAINING_ROWS + (settings.horizon - 1 if settings.every_step else 0)
    count = min(settings.test_last or 0, len(times))
    count = count or held_out_count(len(times), settings.held_out_fraction, spare)
    return times[len(times) - count :]


def _history_note(window: Window) -> Message:
    history = window.lags + window.horizon - 1
    return Message(
        "history_used",
        "data.lags={lags} and data.horizon={horizon} use {rows:#row} as history.",
        lags=window.lags,
        horizon=window.horizon,
        rows=history,
    )


def _check_size(window: Window, rows: int, columns: int, label: str) -> None:
    if window.lags + window.horizon > rows:
        raise InputError(
            "series_too_short",
            "Too few rows: {table} has {rows}. {history_note}",
            table=label,
            rows=rows,
            history_note=_history_note(window),
            overrides=[{"data.lags": "auto"}] if window.lags > 1 and 2 * window.horizon < rows else [],
        )
    width = window.lags * columns + window.horizon * (len(window.known) + len(window.calendar))
    COLUMNS.check(width, "The table of lags", "Lower data.lags.")
    CELLS.check(width * rows, "The table of lags", "Lower data.lags, or use fewer of the oldest rows.")
    HORIZON.check(window.horizon, "The forecast", "Lower data.horizon.")
    if window.every_step:
        STEPS.check(window.horizon, "The forecast", "Lower data.horizon, or set data.every_step=false.")


def _plan(window: Window, targets: list[str]) -> list[Message]:
    if len(window.steps) > 1:
        forecasting = Message(
            "forecasting_steps",
            "Forecasting {targets} 1 to {horizon} steps ahead from the last {lags:#value} of {series}.",
            targets=targets,
            horizon=window.horizon,
            lags=window.lags,
            series=window.series,
        )
    else:
        forecasting = Message(
            "forecasting_one_step",
            "Forecasting {targets} {horizon:#step} ahead from the last {lags:#value} of {series}.",
            targets=targets,
            horizon=window.horizon,
            lags=window.lags,
            series=window.series,
        )
    notes = [forecasting]
    if known := window.known + window.calendar:
        notes.append(
            Message("known_columns", "Known for the time that is forecast: {known}.", known=list(known))
        )
    if window.every_step and window.season > 1:
        notes.append(
            Message("season", "A season has {season} steps; data.season changes that.", season=window.season)
        )
    elif window.every_step:
        notes.append(Message("no_season", "No season was found; data.season gives one."))
    history = window.lags + window.horizon - 1
    return [*notes, Message("history_rows", "The first {rows:#row} can only serve as history.", rows=history)]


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
