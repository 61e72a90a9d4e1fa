"""The real tables that ship with scikit-learn, with their own column names, units and class names."""

import numpy as np

from bptorch.model.coding import Task
from bptorch.tables.column import Column, Origin
from bptorch.tables.spellings import Spellings
from bptorch.tables.table import Table

# Each table's target, and its task.
BUNDLED: dict[str, tuple[str, Task]] = {
    "wine": ("cultivar", "classification"),
    "iris": ("species", "classification"),
    "breast_cancer": ("diagnosis", "classification"),
    "digits": ("digit", "classification"),
    "diabetes": ("progression", "regression"),
}


def bundled_table(name: str) -> Table:
    """The inputs, then the target. Rows are numbered from 1."""
    from sklearn import datasets  # slow to import, and a user's table never needs it

    target, task = BUNDLED[name]
    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    rows = len(bunch.target)
    classes = [str(label) for label in bunch.target_names] if task == "classification" else []
    origin = Origin(name, np.arange(1, rows + 1), Spellings.of(["", *classes]), ".", None, False)
    no_text = np.zeros(rows, dtype=np.int32)
    columns = [
        Column(str(one), bunch.data[:, i], no_text, origin) for i, one in enumerate(bunch.feature_names)
    ]
    if classes:
        columns.append(Column(target, np.full(rows, np.nan), bunch.target + 1, origin))
    else:
        columns.append(Column(target, bunch.target.astype(float), no_text, origin))
    return Table(
        columns, origin, [f"Read {rows:,} rows of {len(columns)} columns from scikit-learn's {name}."]
    )
