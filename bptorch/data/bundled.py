"""The real tables that ship with scikit-learn, with their own column names, units and class names."""

import pandas as pd

from bptorch.model.targets import Task
from bptorch.tables.table import Table

# Each table's target, and its task.
BUNDLED: dict[str, tuple[str, Task]] = {
    "iris": ("species", "classification"),
    "wine": ("cultivar", "classification"),
    "breast_cancer": ("diagnosis", "classification"),
    "digits": ("digit", "classification"),
    "diabetes": ("progression", "regression"),
}


def bundled_table(name: str) -> Table:
    """The table with its input columns first and its target last."""
    from sklearn import datasets  # slow to import, and a user's table never needs it

    target, task = BUNDLED[name]
    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    values = bunch.target_names.astype(str)[bunch.target] if task == "classification" else bunch.target
    frame = pd.DataFrame(bunch.data, columns=bunch.feature_names).assign(**{target: values})
    return Table.of(frame, f"scikit-learn's {name}")
