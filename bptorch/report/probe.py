"""A model's answers for fixed rows as one input at a time is changed."""

import numpy as np
import pandas as pd

from bptorch.model.coding import encode_inputs
from bptorch.model.fitted import SMALLEST_SCORE, Model, activate


class Probe:
    """``Model.values`` with the first layer's sums kept, so that a change costs the same for any width."""

    def __init__(self, model: Model, frame: pd.DataFrame) -> None:
        self._model = model
        self._features = encode_inputs(model.inputs, frame)
        self._starts = np.cumsum([0, *(item.width for item in model.inputs)])
        self._sums = [self._features @ member[0].weight.T + member[0].bias for member in model.members]
        self._trend = model.trend and self._features @ model.trend.weight.T + model.trend.bias

    def features(self, position: int) -> np.ndarray:
        """One input's features, (rows, width)."""
        return self._features[:, self._span(position)]

    def values(self, position: int, features: np.ndarray) -> np.ndarray:
        """(cases, rows, outputs), with that input's features set to (cases, rows or 1, width)."""
        model, span, change = self._model, self._span(position), features - self.features(position)
        total = np.zeros((*change.shape[:2], len(model.targets.scale)))
        for sums, member in zip(self._sums, model.members, strict=True):
            net = sums + np.tensordot(change, member[0].weight[:, span].T, 1)
            for weight, bias in member[1:]:
                net = activate(model.activation, net) @ weight.T + bias
            total += activate(model.output, net)
        values = model.targets.decode(total / len(model.members))
        if model.trend is not None:
            values += self._trend + change @ model.trend.weight[:, span].T
        if model.targets.classes is None:
            return values
        scores = values.clip(SMALLEST_SCORE, 1)
        return scores / scores.sum(axis=-1, keepdims=True)

    def _span(self, position: int) -> slice:
        return slice(self._starts[position], self._starts[position + 1])
