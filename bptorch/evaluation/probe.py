"""A model's answers for fixed rows as one input at a time is changed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.inference.model import Model
from bptorch.model.graph import slopes_of
from bptorch.model.inputs import Feature, encode
from bptorch.model.operations import evaluate

_MOST_SLOPES = 2**23  # values that are held


class _Entry(NamedTuple):
    """Where the inputs enter one part of the model."""

    features: list[list[Feature]]
    starts: np.ndarray  # of each input's features
    operation: int  # that gives the features
    z: np.ndarray  # their values
    sums: dict[int, np.ndarray]  # the values of the operations that read them


class Probe:
    """``Model.values`` with the first layer's sums kept, so that a change costs the same for any width.

    Past the ``exact`` inputs that move the answers most, a change within an input's range does
    little, and follows the answers' slopes.
    """

    def __init__(self, model: Model, frame: pd.DataFrame, exact: int | None = None) -> None:
        self.model, self.rows, operations = model, model.read(frame), model.operations
        values, self._entries = evaluate(operations, {0: self.rows}, keep=True), list[_Entry]()
        self._usual = values[-1]
        spans = model.predictor.computation.feature_spans
        self._unused = {i: None for span in spans for i in span}  # the operations before those sums
        ends = [span[-1] for span in spans]
        for part, end in zip(model.parts, ends, strict=True):
            sums = {i: values[i] for i, one in enumerate(operations) if one.sources == (end,)}
            self._entries.append(
                _Entry(part.features, np.cumsum([0, *map(len, part.features)]), end, values[end], sums)
            )
        self._slight: set[int] = set()
        held = self._usual.size * sum(operations[end].width for end in ends)
        if exact is not None and exact < len(model.inputs) and held <= _MOST_SLOPES:
            self._slopes = slopes_of(operations, values, ends)
            self._slight = set(np.argsort(-self._moves(), kind="stable")[exact:].tolist())

    def values(self, position: int, numbers: np.ndarray) -> np.ndarray:
        """(cases, rows, outputs), with that input set to ``numbers``, (cases, rows or 1)."""
        spans = [slice(*one.starts[position : position + 2]) for one in self._entries]
        usual = [one.z[:, span] for one, span in zip(self._entries, spans, strict=True)]
        changes = [
            encode(one.features[position], numbers) - z for one, z in zip(self._entries, usual, strict=True)
        ]
        moves = list(zip(self._entries, spans, changes, strict=True))
        if position in self._slight and all(
            (np.abs(change) <= np.ptp(z, axis=0)).all() for change, z in zip(changes, usual, strict=True)
        ):
            return self._usual + sum(
                np.einsum("crf,orf->cro", change, self._slopes[one.operation][..., span])
                for one, span, change in moves
            )
        operations = self.model.operations
        sums = {
            i: own + np.tensordot(change, operations[i].constants[0][:, span].T, 1)
            for one, span, change in moves
            for i, own in one.sums.items()
        }
        return evaluate(operations, {0: None} | self._unused | sums)[-1]

    def _moves(self) -> np.ndarray:
        """Each input's largest share in what the features' slopes and spreads do to an answer."""
        moves = np.zeros((len(self.model.inputs), self._usual.shape[1]))
        for _, starts, end, z, _ in self._entries:
            owners = np.repeat(np.arange(len(moves)), np.diff(starts))
            np.add.at(moves, owners, (np.abs(self._slopes[end]).mean(axis=1) * z.std(axis=0)).T)
        return (moves / moves.sum(axis=0).clip(1e-300)).max(axis=1)
