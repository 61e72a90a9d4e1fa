"""From the ``data.*`` settings to a dataset."""

from dataclasses import replace
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.bundled import BUNDLED
from bptorch.data.choosing import choose_columns
from bptorch.data.dataset import Dataset, Scoring
from bptorch.data.functions import FUNCTIONS
from bptorch.data.joint import joined_targets
from bptorch.data.roles import Roles
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import COLUMN_SETTINGS, TEXT_SETTINGS, DataSettings
from bptorch.data.sources import Sources, read_sources
from bptorch.data.targets import labelled_rows
from bptorch.errors import InputError
from bptorch.forecast.dataset import forecast_datasets
from bptorch.forecast.layouts import as_one_series, dated
from bptorch.loading.samples import sample_dataset
from bptorch.loading.warm_start import columns_for, for_warm_start, settings_for
from bptorch.messages import Message
from bptorch.model.core import CoreModel
from bptorch.settings import check_choice
from bptorch.tables.column import Column
from bptorch.tables.spellings import GAP
from bptorch.tables.table import Table


def as_typed(source: Any, values: dict[str, Any]) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Convert Python arguments to the command's ``data.*`` settings. Also return the data frame, if any."""
    values = dict(values)
    for name in values.keys() & {*COLUMN_SETTINGS, *TEXT_SETTINGS}:
        if pd.api.types.is_list_like(value := values[name]):
            values[name] = f"[{','.join(map(str, value))}]"
        elif value is not None:
            values[name] = str(value)
    if isinstance(source, pd.DataFrame):
        return values, source
    if not isinstance(source, str | PathLike):
        raise InputError(
            "not_a_table", "The table must be a file or a data frame, not {name}.", name=type(source).__name__
        )
    return values | {"name" if source in (*BUNDLED, *FUNCTIONS) else "path": fspath(source)}, None


class Datasets(NamedTuple):
    scored: Dataset
    final: Dataset | None = None  # what the saved model trains on, if the test rows are added after scoring


def load_dataset(
    settings: DataSettings, seed: int, frame: pd.DataFrame | None = None, guard: bool = True
) -> Dataset:
    """The dataset for one fit and its score; see ``load_datasets``."""
    return load_datasets(settings, seed, frame, guard).scored


def load_datasets(
    settings: DataSettings,
    seed: int,
    frame: pd.DataFrame | None = None,
    guard: bool = True,
    start: CoreModel | None = None,
) -> Datasets:
    """The rows of a run, from ``frame`` if it is given. Test rows that the user chose affect no decision.

    ``guard`` reads missing-value codes as empty cells. ``start`` is the model of a warm start, and its
    columns are used.
    """
    if frame is None and settings.path is None and settings.name not in BUNDLED:
        check_choice("data", settings.name, [*BUNDLED, *FUNCTIONS])
        dataset = FUNCTIONS[settings.name]()
        return Datasets(for_warm_start(dataset, start) if start else dataset)
    settings.check_together()
    sources = read_sources(settings, dated(frame) if settings.lags and frame is not None else frame)
    if settings.lags and settings.every_step and not sources.main.find(settings.target or ""):
        sources = replace(sources, tables=list(map(as_one_series, sources.tables)))
    if start:
        names = [*start.input_names, *start.targets.names]
        sources = replace(sources, tables=[table.supplying(names) for table in sources.tables])
        settings = settings_for(start, sources.main, settings)
    roles = choose_columns(sources.main, settings)
    if settings.lags is not None:
        return Datasets(*forecast_datasets(sources, roles, settings))
    if settings.guess and (trimmed := _without_bare_targets(sources, roles, settings.labels)):
        sources = trimmed
        roles = choose_columns(trimmed.main, settings)
    sources, roles, joint = joined_targets(
        sources, roles, settings, numbered=bool(start and not start.schema.named)
    )
    if start:
        start, roles = columns_for(start, sources.main, roles, settings)
    dataset = replace(sample_dataset(sources, roles, settings, seed, guard, start), joint=joint or None)
    if dataset.scoring is not Scoring.LATEST_ROWS:
        return Datasets(dataset)
    return Datasets(dataset, dataset.training_on(np.flatnonzero(dataset.split != "unlabelled")))


def _without_bare_targets(sources: Sources, roles: Roles, policy: str) -> Sources | None:
    """The sources without the rows that have a target but no input, or None if there is no such row.

    Such a row holds a mean or a remark, and is not a sample.
    """

    def gaps(table: Table, columns: list[Column]) -> np.ndarray:
        return ~labelled_rows([table.column(column.name) for column in columns], partial=True)

    if not any((column.kinds <= GAP).any() for table in sources.tables for column in table.columns):
        return None
    rows = np.flatnonzero(labelled_rows(roles.targets, partial=True))
    inputs = screen_inputs(roles, rows, policy)[0].inputs if len(rows) > 1 else []
    tables = []
    for table in sources.tables if inputs else ():
        if (bare := gaps(table, inputs) & ~gaps(table, roles.targets)).any() and not bare.all():
            note = Message(
                "rows_without_inputs",
                "Left out, having a target but no input: row {rows}.",
                rows=list(table.origin.rows[bare]),
            )
            table = replace(table.without(bare), notes=[*table.notes, note])
        tables.append(table)
    return (
        replace(sources, tables=tables)
        if sum(map(len, tables)) not in (0, len(sources.row_numbers))
        else None
    )
