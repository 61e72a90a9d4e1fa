"""The rows and columns of one run."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bptorch.model.coding import Task
from bptorch.model.fitted import Window


@dataclass(frozen=True)
class Dataset:
    """``cells``, ``inputs``, ``targets`` and ``split`` have the same rows in the same order.

    The frames' index is each row's number as the user sees it. A forecast's rows run oldest first
    and end with the unlabelled rows beyond the end of the file.
    """

    name: str
    task: Task
    cells: pd.DataFrame  # every column as it was read, for predictions.csv
    inputs: pd.DataFrame  # floats, or text for categories; NaN where empty
    targets: pd.DataFrame  # floats, or one column of class labels; NaN in unlabelled rows
    split: np.ndarray  # "train", "test" or "unlabelled"
    notes: list[str] = field(default_factory=list)  # what was read, filled and left out
    window: Window | None = None
    last_value: pd.DataFrame | None = None  # a forecast's "repeat the last value", shaped as targets

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)
