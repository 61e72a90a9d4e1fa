"""A model's predictions for the rows of a user's table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.notes import unit_notes
from bptorch.errors import InputError
from bptorch.forecast.timeline import find_timeline
from bptorch.forecast.windows import windows_of
from bptorch.model.fitted import LEVEL, Model
from bptorch.names import fold
from bptorch.tables.reading import read_table
from bptorch.tables.table import Table, counted, listing

WARNING_COLUMN = "warning"


class Predictions(NamedTuple):
    frame: (
        pd.DataFrame
    )  # the table's rows as given, with their predictions and a warning for each doubtful one
    notes: list[str]
    cells: pd.DataFrame  # of the rows that the arrays have: a forecast's first rows are only history
    values: np.ndarray
    margins: np.ndarray | None


def prediction_columns(
    model: Model,
    values: np.ndarray,
    margins: np.ndarray | None,
    taken: Iterable[str],
    level: float | None = LEVEL,
) -> dict[str, np.ndarray]:
    """``predicted_<target>`` with its interval or ``probability_<class>``, named apart from ``taken``."""
    names, classes = model.targets.names, model.targets.classes
    if classes is None:
        wanted = [(f"predicted_{name}", values[:, i]) for i, name in enumerate(names)]
        if level is not None and margins is not None:
            wanted += [
                (f"{side}_{100 * level:g}_{name}", values[:, i] + sign * margins[:, i, end])
                for i, name in enumerate(names)
                for side, sign, end in (("lower", -1, 0), ("upper", 1, 1))
            ]
    else:
        wanted = [(f"predicted_{names[0]}", model.answers(values))]
        wanted += [(f"probability_{label}", values[:, i]) for i, label in enumerate(classes)]
    return named_apart(wanted, taken)


def predict_table(
    model: Model,
    source: str | Path,
    sheet: str | None = None,
    range: str | None = None,
    level: float | None = LEVEL,
) -> Predictions:
    cells, inputs, notes = read_inputs(model, source, sheet, range)
    values = model.values(numbers := model.read(inputs))
    margins = None if level is None else model.margins(numbers, values, level)
    warnings, warning_notes = _warnings(model, inputs, numbers)
    added = prediction_columns(model, values, margins, cells.columns, level)
    added |= named_apart([(WARNING_COLUMN, warnings)], [*cells.columns, *added])
    results = pd.DataFrame(added, index=inputs.index).reindex(np.arange(len(cells)))
    frame = pd.concat([cells.reset_index(drop=True), results], axis=1).set_axis(cells.index)
    return Predictions(frame, notes + warning_notes, cells.iloc[inputs.index], values, margins)


def read_inputs(
    model: Model, source: str | Path | pd.DataFrame, sheet: str | None = None, range: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """A table's cells; the model's inputs, under the positions of their rows among those; and notes."""
    window, items = model.window, {_column(model, item.name): item for item in model.inputs}
    targets = model.targets.names if window else []
    names = list(dict.fromkeys([*targets, *items]))
    if isinstance(source, pd.DataFrame):
        table = _with_names(Table.of(source, "the data frame"), names)
    else:
        table = _with_names(read_table(source, sheet, range, expected=names, every_row=not window), names)
    read = {name: table.column(name).numbers() for name in targets}
    read |= {
        name: item.parse(table.column(name))
        for name, item in items.items()
        if name not in targets or item.features
    }
    numeric = [table.column(name) for name in names if read[name].dtype != object]
    notes = table.notes + unit_notes(numeric, "and a percentage on the scale of the training table")
    if window is None:
        return table.cells(), pd.DataFrame(read, copy=False), notes
    timeline = find_timeline(table, [*targets, *window.not_time], window.order_by)
    windows = windows_of(timeline.order, [read[name] for name in targets], window)
    if windows.known < window.lags:
        raise InputError(
            f"Too few rows: the model forecasts from the last {counted(window.lags, 'value')} of "
            f"{listing(targets)}, and {table.origin.label} has {windows.known}."
        )
    inputs = windows.inputs(read).set_axis(windows.positions)
    return windows.cells(table.cells(), timeline), inputs, [*notes, *timeline.notes, *windows.notes()]


def _column(model: Model, name: str) -> str:
    """The table's column that an input comes from."""
    return model.window.inputs[name][0] if model.window else name


def named_apart(wanted: Sequence[tuple[str, np.ndarray]], taken: Iterable[str]) -> dict[str, np.ndarray]:
    used = {fold(name) for name in taken}
    columns = {}
    for name, column in wanted:
        new, number = name, 1
        while fold(new) in used:
            number += 1
            new = f"{name}_{number}"
        used.add(fold(new))
        columns[new] = column
    return columns


def _with_names(table: Table, names: list[str]) -> Table:
    """The table, once it is sure to have one column for each name."""
    label = table.origin.label
    if not table.has_header and len(table.columns) == len(names):
        return table if table.names == names else table.renamed(names)
    found = {name: table.find(name) for name in names}
    if missing := [name for name, column in found.items() if column is None]:
        if not table.has_header:
            raise InputError(
                f"{label} has {counted(len(table.columns), 'column')} and no names for them. "
                f"Add a row of names, or give just the model's inputs in this order: {listing(names, 60)}."
            )
        raise InputError(
            f"The model needs {listing((repr(name) for name in missing), 60)}, which {label} lacks. "
            f"Its columns are: {listing(table.names, 60)}."
        )
    for name, column in found.items():
        if column and column.name in table.repeated and f"{name} (2)" not in names:
            raise InputError(f"The model's input '{name}' stands more than once in {label}.")
    return table


def _warnings(model: Model, inputs: pd.DataFrame, numbers: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's warning, and a note for each kind of warning. A column's lags warn as that column."""
    outside: dict[str, np.ndarray] = {}
    filled: dict[str, np.ndarray] = {}
    unseen: dict[str, list[int]] = {}
    for item, values in zip(model.inputs, numbers.T, strict=True):
        name, odd = _column(model, item.name), item.unfamiliar(values)
        filled[name] = filled.get(name, False) | np.isnan(values)
        if not item.categories:
            outside[name] = outside.get(name, False) | odd
            continue
        for row in np.flatnonzero(odd).tolist():
            unseen.setdefault(f"'{inputs[item.name].iloc[row]}' in {name}", []).append(row)
    warnings = np.full(len(inputs), "", dtype=object)
    notes = []
    for problem, found in (
        ("outside the training range", {name: np.flatnonzero(mask) for name, mask in outside.items()}),
        ("missing, filled with the average", {name: np.flatnonzero(mask) for name, mask in filled.items()}),
        ("unseen category, taken as missing", unseen),
    ):
        said = np.zeros(len(inputs), dtype=bool)
        for name, rows in found.items():
            lead = np.where(
                said[rows], ", ", np.where(warnings[rows] == "", f"{problem}: ", f"; {problem}: ")
            )
            warnings[rows] += lead.astype(object) + name
            said[rows] = True
        if said.any():
            named = listing(name for name, rows in found.items() if len(rows))
            notes.append(f"{problem.capitalize()}, in {counted(said.sum(), 'row')}: {named}.")
    if (far := (warnings == "") & (model.distances(numbers) > 1)).any():
        warnings[far] = "far from all training rows, though each value is in range"
        notes.append(
            f"Far from all training rows, though each value is in range: {counted(far.sum(), 'row')}."
        )
    return warnings, notes
