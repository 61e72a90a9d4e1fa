"""The LightningDataModule: a table, read and split as the train command does it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from lightning import LightningDataModule

from bptorch.data.dataset import SPLIT_TYPE, WITHIN, Dataset
from bptorch.data.settings import TEST_FRACTION, DataSettings
from bptorch.errors import InputError, suggestion
from bptorch.inference.model import Model
from bptorch.inference.tables import read_inputs
from bptorch.loading.dataset import as_typed, load_dataset
from bptorch.settings import check_count

Columns = str | int | Sequence[str | int] | None
_COMMAND_ONLY = ("name", "path", "cross_validate", "select_inputs")


class Rows(NamedTuple):
    """A batch: the whole table. Each step takes the rows that it needs."""

    data: "TableData"


@dataclass
class _Loader:
    """Yields one batch. The solver splits it by ``batch_size``, much faster than Python could."""

    rows: Rows

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Rows]:
        yield self.rows


class TableData(LightningDataModule):
    """A table for ``BPModule``. It is read when a Trainer first needs it.

    Args:
        source: A file, a data frame, or the name of a bundled table such as "iris".
        target: The columns to predict, by name or by position from 1. By default, the last.
        inputs: The columns to predict from. By default, every other one that is a measurement.
        drop: Columns to leave out.
        seed: Fixes which rows are drawn for the test.
        guard: As ``model.guard``. False here, or in the module's ``overrides``, uses every cell unchanged.
        settings: Any other of the command's ``data.*`` settings, such as ``test_fraction=0.2``.
    """

    def __init__(
        self,
        source: str | PathLike[str] | pd.DataFrame,
        target: Columns = None,
        *,
        inputs: Columns = None,
        drop: Columns = None,
        seed: int = 0,
        guard: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__()
        names = [item.name for item in fields(DataSettings) if item.name not in _COMMAND_ONLY]
        for name in settings.keys() - names:
            raise InputError(
                "unknown_table_argument",
                "TableData has no argument '{name}'.{suggestion}",
                name=name,
                suggestion=suggestion(name, names),
            )
        settings, self.frame = as_typed(source, settings | {"target": target, "inputs": inputs, "drop": drop})
        self._chose_test = any(value for name, value in settings.items() if name.startswith("test_"))
        check_count("seed", seed, 0)
        # A Trainer fits once, so it cannot cross-validate.
        if settings.get("test_fraction", "auto") == "auto":
            settings["test_fraction"] = TEST_FRACTION
        self.settings = DataSettings(**settings)
        self.seed = seed
        self.guard = bool(guard)
        self._datasets: dict[bool, Dataset] = {}  # by ``guard``

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """A data module for rows that have been read already."""
        data = cls(dataset.cells)
        data._datasets = {True: dataset, False: dataset}
        return data

    @property
    def dataset(self) -> Dataset:
        """The rows with their splits. Its ``notes`` say what was read and what was left out."""
        if self.guard not in self._datasets:
            dataset = load_dataset(self.settings, self.seed, self.frame, self.guard)
            # There is one fit and one test score, so its folds must keep related rows together.
            dataset = replace(dataset.as_scored, relation=None)
            split = np.where(dataset.split == WITHIN, "train", dataset.split).astype(SPLIT_TYPE)
            # As in the command's scored fit, a forecast does not train on rows after the first test origin.
            split[np.setdiff1d(dataset.rows("train"), dataset.fit_rows)] = "unlabelled"
            self._datasets[self.guard] = replace(dataset, split=split)
        return self._datasets[self.guard]

    def labelled(self, model: Model, trained_on: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The inputs and targets to score.

        These are the test rows. If the model was not ``trained_on`` this table and the user chose no test
        rows, they are all rows with a target.
        """
        dataset = self.dataset
        rows = (
            dataset.rows("test")
            if trained_on or self._chose_test
            else np.flatnonzero(dataset.split != "unlabelled")
        )
        if not len(rows):
            raise InputError(
                "no_test_rows_to_score",
                "{dataset} has no test rows. Give TableData a test_fraction above 0.",
                dataset=dataset.name,
            )
        if list(dataset.targets) != model.targets.names:
            raise InputError(
                "other_targets",
                "The model predicts {names}, and the table has {targets}.",
                names=list(model.targets.names),
                targets=list(dataset.targets),
            )
        cells = dataset.cells.drop(columns=dataset.inputs.columns, errors="ignore")
        frame = pd.concat(
            [part.iloc[rows].reset_index(drop=True) for part in (dataset.inputs, cells)], axis=1
        )
        return model.columns(frame), dataset.targets.iloc[rows]

    def unlabelled(self, model: Model) -> pd.DataFrame:
        """The model's inputs in every row, as the predict command reads them. No target is needed."""
        source = self.settings.path if self.frame is None else self.frame
        if source is None:
            return model.columns(self.dataset.inputs)
        given = self.settings
        return read_inputs(
            model, source, given.sheet, given.range, samples=given.samples, encoding=given.encoding
        )[1]

    def train_dataloader(self) -> _Loader:
        return _Loader(Rows(self))

    def val_dataloader(self) -> _Loader:
        """The training rows again: each member validates on the fold that it does not train on."""
        return _Loader(Rows(self))

    def test_dataloader(self) -> _Loader:
        return _Loader(Rows(self))

    def predict_dataloader(self) -> _Loader:
        return _Loader(Rows(self))
