"""From the ``data.*`` settings to a dataset."""

import numpy as np
import pandas as pd

from bptorch.data.bundled import BUNDLED
from bptorch.data.choosing import Choice, choose_columns
from bptorch.data.dataset import Dataset
from bptorch.data.leaks import leak_notes
from bptorch.data.notes import reading_notes, unit_notes
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.sources import Sources, read_sources
from bptorch.data.splits import check_enough, draw_test_rows, fixed_split, split_notes
from bptorch.data.targets import check_varies, class_labels, decide_task, labelled_rows
from bptorch.errors import InputError
from bptorch.forecast.dataset import forecast_dataset
from bptorch.settings import check_choice
from bptorch.tables.table import counted, listing


def load_dataset(settings: DataSettings, seed: int, frame: pd.DataFrame | None = None) -> Dataset:
    """The rows of a run, from ``frame`` if it is given. Test rows that the user chose inform no decision."""
    if frame is None and settings.path is None and settings.name not in BUNDLED:
        from bptorch.data.functions import FUNCTIONS

        check_choice("data", settings.name, [*BUNDLED, *FUNCTIONS])
        return FUNCTIONS[settings.name]()
    settings.check_together()
    sources = read_sources(settings, frame)
    choice = choose_columns(sources.main, settings)
    if settings.lags is not None:
        return forecast_dataset(sources, choice, settings)
    return _sample_dataset(sources, choice, settings, seed)


def _sample_dataset(sources: Sources, choice: Choice, settings: DataSettings, seed: int) -> Dataset:
    names = [column.name for column in choice.targets]
    labelled = [labelled_rows([table.column(name) for name in names]) for table in sources.tables]
    split = fixed_split(labelled, settings.test_last)
    check_enough(split, sources.main.origin.label, names)
    rows = np.flatnonzero(split == "train")

    asked = settings.task
    if sources.name in BUNDLED and asked == "auto" and names == [BUNDLED[sources.name][0]]:
        asked = BUNDLED[sources.name][1]
    task = decide_task(choice.targets, rows, asked)
    classes = None
    if task == "classification":
        labels = class_labels(sources.parts(choice.targets[0]), rows)
        whole = all(type(label) is int and abs(label) < 2**63 for label in pd.unique(labels))
        targets = pd.DataFrame({names[0]: pd.Series(labels, dtype=np.int64 if whole else object)})
        classes = pd.factorize(labels[rows])[0]
    else:
        targets = pd.DataFrame({column.name: sources.numbers(column) for column in choice.targets})
        targets.loc[split == "unlabelled"] = np.nan
    if not (split == "test").any():
        split[rows[draw_test_rows(len(rows), settings.test_fraction, seed, classes)]] = "test"
        rows = np.flatnonzero(split == "train")
    check_varies(targets, rows)

    kept, left_out = screen_inputs(choice, rows)
    if not kept:
        problem = f"No input is left to predict '{names[0]}' from."
        raise InputError(" ".join([problem, *left_out, "To forecast it from its own past, set data.lags."]))
    values = {column.name: sources.values(column, rows) for column in kept}
    inputs = pd.DataFrame(values, copy=False)
    notes = [
        *sources.notes,
        f"Predicting {listing(names)} from {counted(len(kept), 'input')}: {listing(values)}.",
        *left_out,
        *unit_notes([one for one in kept + choice.targets if one.kind(rows) == "number"]),
        *reading_notes(values, rows),
        *split_notes(split, settings.test_fraction),
        *leak_notes(inputs, targets, rows, task),
    ]
    if task == "classification" and (unseen := set(targets.iloc[:, 0].dropna()) - set(targets.iloc[rows, 0])):
        notes.append(f"No training row has these classes, so none is predicted: {listing(sorted(unseen))}.")
    inputs, targets = inputs.set_axis(sources.row_numbers), targets.set_axis(sources.row_numbers)
    dates = frozenset(column.name for column in kept if column.kind(rows) == "date")
    return Dataset(sources.name, task, sources.cells(), inputs, targets, split, notes, dates=dates)
