"""A record of the rows that a model was trained on, so that a later run does not score it on them.

Any such record can reveal rows, so it is kept in the run's folder and never in the model's file.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.files import Format, write_atomically
from bptorch.model.inputs import Input, NumberInput

_PLACE = Path("checkpoints", "learnt.safetensors")
_FORMAT = Format("record of rows", "bptorch-learnt", [])
_MARKS = 4
_ROUNDING = 0.002  # of the inputs' ranges: rows that differ by less were only saved with fewer digits
_BY_CHANCE = 0.02  # with many rows and few inputs, about this fraction of new rows match by chance


class SeenRows(NamedTuple):
    """A row's marks are a few random projections of its inputs. Similar rows have similar marks."""

    origin: np.ndarray  # (inputs,)
    weights: np.ndarray  # (inputs, marks)
    marks: np.ndarray  # (rows, marks)

    @classmethod
    @np.errstate(all="ignore")
    def empty(cls, inputs: Sequence[Input]) -> Self:
        low, high = np.array(
            [(item.low, item.high) if isinstance(item, NumberInput) else (0, 1) for item in inputs]
        ).T
        weights = np.random.default_rng(0).normal(size=(len(inputs), _MARKS)) / np.sqrt(len(inputs))
        return cls(
            low,
            weights * np.where(low < high, 1 / (high - low), 0)[:, None],
            np.empty((0, _MARKS), np.float32),
        )

    def with_rows(self, inputs: Sequence[Input], frame: pd.DataFrame) -> Self:
        return self._replace(marks=np.vstack([self.marks, self._marks(inputs, frame)]))

    def has(self, inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
        from scipy.spatial import KDTree  # slow to import

        marks = np.unique(self.marks, axis=0)
        radius = min(
            _ROUNDING, (_BY_CHANCE / len(marks)) ** (1 / min(self.weights.any(axis=1).sum() or 1, _MARKS))
        )
        return (
            KDTree(marks).query(self._marks(inputs, frame), distance_upper_bound=max(radius, 1e-6))[0]
            < np.inf
        )

    def save(self, model: Path) -> None:
        """Write the record beside the model's file. It is valid only for that file's present content."""
        # A failed write must not end the run. A later warm start reports that the record is missing.
        with suppress(InputError):
            write_atomically(model.parent / _PLACE, _FORMAT.pack({"model": _digest(model)}, self._asdict()))

    @classmethod
    def load(cls, model: Path) -> Self | None:
        if not (model.parent / _PLACE).is_file():
            return None
        with _FORMAT.unpacked(model.parent / _PLACE) as (description, arrays):
            return cls(**arrays) if description["model"] == _digest(model) else None

    @np.errstate(all="ignore")
    def _marks(self, inputs: Sequence[Input], frame: pd.DataFrame) -> np.ndarray:
        marks = np.zeros((_MARKS, len(frame)))
        for item, origin, weights in zip(inputs, self.origin, self.weights, strict=True):
            terms = (weights[:, None] * (item.read(frame[item.name]) - origin)).clip(-1e30, 1e30)
            terms[np.isnan(terms)] = np.pi
            marks += terms
        return marks.T.astype(np.float32, order="C")


def _digest(model: Path) -> str:
    return hashlib.sha256(model.read_bytes()).hexdigest()
