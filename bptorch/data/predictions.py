"""A model's predictions for the rows of a user's table."""

from collections.abc import Iterable

import numpy as np

from bptorch.model.fitted import Model
from bptorch.names import fold


def prediction_columns(model: Model, values: np.ndarray, taken: Iterable[str]) -> dict[str, np.ndarray]:
    """``predicted_<target>`` and ``probability_<class>`` columns, named apart from those in ``taken``."""
    names, classes = model.targets.names, model.targets.classes
    if classes is None:
        wanted = [(f"predicted_{name}", values[:, i]) for i, name in enumerate(names)]
    else:
        wanted = [(f"predicted_{names[0]}", model.answers(values))]
        wanted += [(f"probability_{label}", values[:, i]) for i, label in enumerate(classes)]
    used = {fold(name) for name in taken}
    columns = {}
    for name, column in wanted:
        while fold(name) in used:
            name += "_2"
        used.add(fold(name))
        columns[name] = column
    return columns
