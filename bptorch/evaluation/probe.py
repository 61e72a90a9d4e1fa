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
        values, self._sums = evaluate(operations, {0: self.rows}, keep=True), []
        self._unused: dict[int, None] = {}  # the operations before those sums
        ends = [i for i, one in enumerate(operations) if one.symbol.startswith("z")]
        for part, end in zip(model.parts, ends, strict=True):
            sums = {i: values[i] for i, one in enumerate(operations) if one.sources == (end,)}
            self._sums.append((part.features, np.cumsum([0, *map(len, part.features)]), sums))
            self._unused |= {i: None for i in range(end + 1) if operations[i].part == operations[end].part}

    def values(self, position: int, numbers: np.ndarray) -> np.ndarray:
        """(cases, rows, outputs), with that input set to ``numbers``, (cases, rows or 1)."""
        operations, known = self.model.operations, {0: None} | self._unused
        for features, starts, sums in self._sums:
            change = encode(features[position], numbers) - encode(features[position], self.rows[:, position])
            span = slice(*starts[position : position + 2])
            known |= {
                i: own + np.tensordot(change, operations[i].constants[0][:, span].T, 1)
                for i, own in sums.items()
            }
        return evaluate(operations, known)[-1]
