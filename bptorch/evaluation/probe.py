"""A model's predictions for fixed rows, as one input at a time is changed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.inference.model import Model
from bptorch.model.graph import slopes_of
from bptorch.model.inputs import Feature, encode
from bptorch.model.operations import evaluate

_MOST_SLOPES = 2**23  # the most derivatives to keep in memory


class _Entry(NamedTuple):
    """Where the inputs enter one part of the model."""

    features: list[list[Feature]]
    starts: np.ndarray  # the position of each input's first feature
    operation: int  # the index of the operation that gives the features
    z: np.ndarray  # the features' values
    sums: dict[int, np.ndarray]  # the values of the operations that read the features


class Probe:
    """``Model.values`` with the first layer's sums cached, so that a change costs the same for any width.

    The ``exact`` inputs with the highest sensitivity are always computed exactly. For the others, a change
    within the input's range has little effect, and a first-order approximation is used.
    """

    def __init__(self, model: Model, frame: pd.DataFrame, exact: int | None = None) -> None:
        self.model = model
        self.rows = model.read(frame)
        operations = model.operations
        values = evaluate(operations, {0: self.rows}, keep=True)
        self._entries = list[_Entry]()
        self._unchanged = values[-1]
        spans = model.predictor.computation.feature_spans
        self._unused = {i: None for span in spans for i in span}  # the operations before those sums
        ends = [span[-1] for span in spans]
        for part, end in zip(model.parts, ends, strict=True):
            sums = {i: values[i] for i, operation in enumerate(operations) if operation.sources == (end,)}
            self._entries.append(
                _Entry(part.features, np.cumsum([0, *map(len, part.features)]), end, values[end], sums)
            )
        self._approximated: set[int] = set()
        held = self._unchanged.size * sum(operations[end].width for end in ends)
        if exact is not None and exact < len(model.inputs) and held <= _MOST_SLOPES:
            self._slopes = slopes_of(operations, values, ends)
            self._approximated = set(np.argsort(-self._sensitivities(), kind="stable")[exact:].tolist())

    def values(self, position: int, numbers: np.ndarray) -> np.ndarray:
        """(cases, rows, outputs), with that input set to ``numbers``, (cases, rows or 1)."""
        spans = [slice(*entry.starts[position : position + 2]) for entry in self._entries]
        usual = [entry.z[:, span] for entry, span in zip(self._entries, spans, strict=True)]
        changes = [
            encode(entry.features[position], numbers) - z
            for entry, z in zip(self._entries, usual, strict=True)
        ]
        moves = list(zip(self._entries, spans, changes, strict=True))
        if position in self._approximated and all(
            (np.abs(change) <= np.ptp(z, axis=0)).all() for change, z in zip(changes, usual, strict=True)
        ):
            return self._unchanged + sum(
                np.einsum("crf,orf->cro", change, self._slopes[entry.operation][..., span])
                for entry, span, change in moves
            )
        operations = self.model.operations
        sums = {
            i: cached + np.tensordot(change, operations[i].constants[0][:, span].T, 1)
            for entry, span, change in moves
            for i, cached in entry.sums.items()
        }
        return evaluate(operations, {0: None} | self._unused | sums)[-1]

    def _sensitivities(self) -> np.ndarray:
        """Each input's fraction of the sensitivity of an output, for the output where that is largest.

        A feature's sensitivity is its mean absolute derivative times its standard deviation.
        """
        sensitivity = np.zeros((len(self.model.inputs), self._unchanged.shape[1]))
        for _, starts, end, z, _ in self._entries:
            owners = np.repeat(np.arange(len(sensitivity)), np.diff(starts))
            np.add.at(sensitivity, owners, (np.abs(self._slopes[end]).mean(axis=1) * z.std(axis=0)).T)
        return (sensitivity / sensitivity.sum(axis=0).clip(1e-300)).max(axis=1)
