"""A model's answers for fixed rows as one input at a time is changed."""

import numpy as np
import pandas as pd

from bptorch.model.fitted import Model
from bptorch.model.inputs import encode
from bptorch.model.operations import evaluate


class Probe:
    """``Model.values`` with the first layer's sums kept, so that a change costs the same for any width."""

    def __init__(self, model: Model, frame: pd.DataFrame) -> None:
        self.model, self.rows, operations = model, model.read(frame), model.operations
        self._starts = np.cumsum([0, *(len(item.features) for item in model.inputs)])
        self._features = next(i for i, one in enumerate(operations) if one.symbol == "z")
        values = evaluate(operations, {0: self.rows}, keep=True)
        self._sums = {i: values[i] for i, one in enumerate(operations) if one.sources == (self._features,)}

    def values(self, position: int, numbers: np.ndarray) -> np.ndarray:
        """(cases, rows, outputs), with that input set to ``numbers``, (cases, rows or 1)."""
        item, operations = self.model.inputs[position], self.model.operations
        change = encode(item, numbers) - encode(item, self.rows[:, position])
        span = slice(*self._starts[position : position + 2])
        sums = {
            i: own + np.tensordot(change, operations[i].constants[0][:, span].T, 1)
            for i, own in self._sums.items()
        }
        return evaluate(operations, dict.fromkeys(range(self._features + 1)) | sums)[-1]
