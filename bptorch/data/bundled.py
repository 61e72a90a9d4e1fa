"""The real tables that ship with scikit-learn, with their own column names, units and class names."""

import numpy as np
import pandas as pd

from bptorch.model.coding import Task

BUNDLED: dict[str, tuple[str, Task]] = {
    "wine": ("cultivar", "classification"),
    "iris": ("species", "classification"),
    "breast_cancer": ("diagnosis", "classification"),
    "digits": ("digit", "classification"),
    "diabetes": ("progression", "regression"),
}


def bundled_frame(name: str) -> pd.DataFrame:
    """The inputs, then the target. Rows are numbered from 1."""
    from sklearn import datasets  # slow to import, and a user's table never needs it

    target, task = BUNDLED[name]
    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    frame = pd.DataFrame(bunch.data, columns=[str(column) for column in bunch.feature_names], dtype=float)
    frame[target] = bunch.target_names.astype(str)[bunch.target] if task == "classification" else bunch.target
    return frame.set_axis(np.arange(1, len(frame) + 1))
