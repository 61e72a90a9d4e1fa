"""The LightningDataModule: a table, read and split as the train command does it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from lightning import LightningDataModule

from bptorch.data.dataset import Dataset
from bptorch.data.settings import TEST_FRACTION, DataSettings
from bptorch.errors import InputError, suggestion
from bptorch.inference.tables import read_inputs
from bptorch.loading.dataset import as_typed, load_dataset
from bptorch.model.core import Model
from bptorch.settings import check_count

Columns = str | int | Sequence[str | int] | None
_OF_THE_COMMAND = ("name", "path", "cross_validate", "select_inputs")


class Rows(NamedTuple):
    """A batch: the whole table. Each step takes the rows that it needs."""

    data: "TableData"


@dataclass
class _Loader:
    """Gives one batch. The solver cuts it into those of ``batch_size``, far faster than Python could."""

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
        **settings: Any,
    ) -> None:
        super().__init__()
        names = [item.name for item in fields(DataSettings) if item.name not in _OF_THE_COMMAND]
        for name in settings.keys() - names:
            raise InputError(f"TableData has no argument '{name}'.{suggestion(name, names)}")
        settings, self.frame = as_typed(source, settings | {"target": target, "inputs": inputs, "drop": drop})
        self._chose_test = any(value for name, value in settings.items() if name.startswith("test_"))
        check_count("seed", seed, 0)
        if (
            settings.get("test_fraction", "auto") == "auto"
        ):  # a Trainer fits once, so it cannot cross-validate
            settings["test_fraction"] = TEST_FRACTION
        self.settings, self.seed = DataSettings(**settings), seed
        self._dataset: Dataset | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """For rows that have been read already."""
        data = cls(dataset.cells)
        data._dataset = dataset
        return data

    @property
    def dataset(self) -> Dataset:
        """The rows with their splits. Its ``notes`` say what was read and what was left out."""
        if self._dataset is None:
            dataset = load_dataset(self.settings, self.seed, self.frame)
            unused = np.setdiff1d(
                dataset.rows("train"), dataset.fit_rows
            )  # a Trainer's fit is the scored one
            self._dataset = replace(
                dataset,
                split=np.where(np.isin(np.arange(len(dataset.split)), unused), "unlabelled", dataset.split),
            )
        return self._dataset

    def labelled(self, model: Model, learnt: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The inputs and targets to score. Those of a table that was not ``learnt`` need not be test rows."""
        dataset = self.dataset
        rows = (
            dataset.rows("test")
            if learnt or self._chose_test
            else np.flatnonzero(dataset.split != "unlabelled")
        )
        if not len(rows):
            raise InputError(f"{dataset.name} has no test rows. Give TableData a test_fraction above 0.")
        if list(dataset.targets) != model.targets.names:
            raise InputError(
                f"The model predicts {model.targets.names}, and the table has {list(dataset.targets)}."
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
        own = self.settings
        return read_inputs(model, source, own.sheet, own.range, samples=own.samples, encoding=own.encoding)[1]

    def train_dataloader(self) -> _Loader:
        return _Loader(Rows(self))

    def val_dataloader(self) -> _Loader:
        """The training rows again: each member validates on the fold that it does not learn."""
        return _Loader(Rows(self))

    def test_dataloader(self) -> _Loader:
        return _Loader(Rows(self))

    def predict_dataloader(self) -> _Loader:
        return _Loader(Rows(self))
