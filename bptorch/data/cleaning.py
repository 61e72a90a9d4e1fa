"""Rows that are ready to train a model or a baseline: their valid cells, and their sample weights."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.data.cells import Cell, emptied, outlier_cells, outlier_notes
from bptorch.data.dataset import Dataset
from bptorch.errors import InputError
from bptorch.messages import Message


class CleanRows(NamedTuple):
    inputs: pd.DataFrame
    targets: pd.DataFrame  # NaN where a regression target is not to be trained on
    weights: np.ndarray  # the weights above 0 have a mean of 1
    notes: list[Message]

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray, guard: bool) -> Self:
        """``guard`` leaves out outliers. The result depends only on ``rows``."""
        inputs = dataset.inputs.iloc[rows]
        targets = dataset.targets.iloc[rows]
        notes = []
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows].astype(float)
        regression = dataset.task == "regression"
        all_rows = np.arange(len(rows))
        if guard:
            outliers = outlier_cells(
                inputs, targets if regression else targets.iloc[:, :0], all_rows, all_rows
            )
            weights[[cell.row for cell in outliers if cell.column in inputs]] = 0
            inputs, targets = emptied(inputs, outliers), emptied(targets, outliers)
            notes = outlier_notes(outliers, inputs.index)
        weights[targets.isna().all(axis=1).to_numpy()] = 0
        if not weights.any():
            raise InputError(
                "all_weights_zero",
                "The weight of every training row is zero, so there is nothing to learn from.",
            )
        weights /= weights.max()
        if dataset.balanced:
            totals = pd.Series(weights).groupby(targets.iloc[:, 0].to_numpy()).transform("sum")
            weights /= totals.to_numpy().clip(1e-300)
        if regression and not weights.all():
            targets = targets.mask(np.broadcast_to(weights[:, None] == 0, targets.shape))
        return cls(inputs, targets, weights / weights[weights > 0].mean(), notes)


def outliers_among(dataset: Dataset, judged: np.ndarray) -> list[Cell]:
    """The outliers among the cells of the ``judged`` rows, compared with the training rows."""
    targets = dataset.targets if dataset.task == "regression" else dataset.targets.iloc[:, :0]
    return [] if dataset.window else outlier_cells(dataset.inputs, targets, dataset.rows("train"), judged)
