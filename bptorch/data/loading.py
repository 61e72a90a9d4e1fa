"""From the ``data.*`` settings to a dataset."""

from pathlib import Path

import numpy as np
import pandas as pd

from bptorch.data.bundled import BUNDLED, bundled_frame
from bptorch.data.dataset import Dataset
from bptorch.data.settings import DataSettings
from bptorch.data.splits import draw_test_rows
from bptorch.model.coding import Task


def load_dataset(settings: DataSettings, seed: int) -> Dataset:
    if settings.path is None and settings.name not in BUNDLED:
        from bptorch.data.functions import FUNCTIONS

        return FUNCTIONS[settings.name]()
    if settings.path is None:
        name, frame = settings.name, bundled_frame(settings.name)
    else:
        name = Path(settings.path).name
        frame = (pd.read_excel if name.endswith("xlsx") else pd.read_csv)(settings.path)
        frame.index += 2
    targets = frame[[settings.target or frame.columns[-1]]]
    numeric = pd.api.types.is_numeric_dtype(targets.iloc[:, 0]) and settings.task != "classification"
    task: Task = "regression" if numeric else "classification"
    classes = None if numeric else pd.factorize(targets.iloc[:, 0])[0]
    test = draw_test_rows(len(frame), settings.test_fraction, seed, classes)
    inputs = frame.drop(columns=targets.columns)
    return Dataset(name, task, frame, inputs, targets, np.where(test, "test", "train"))
