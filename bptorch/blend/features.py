"""Feature and target transforms. Each part of a model has its own features and target scale."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.model.graph import Steps
from bptorch.model.inputs import Feature, encode_rows
from bptorch.model.shaping import Shape, shaped, skewness
from bptorch.model.targets import Targets
from bptorch.sampling import sample
from bptorch.settings import FitSettings, or_plain

# Limits on the sample of rows that the features are fitted to.
_FEWEST_ROWS, _MOST_ROWS = 1_000, 20_000
_MOST_CELLS = 2_000_000
_CHUNK_VALUES = 2**20
_SKEWED = 0.8
_PILE = 0.03  # a target's minimum or maximum is a hard limit (like 100%) if this fraction of rows has it
_MOST_WHITENED = 600  # features
ENERGY = 8.0  # features with a larger mean sum of squares are scaled down, to keep gradient steps short


class Coding(NamedTuple):
    shape: Shape = Shape()
    log: bool = False  # whether the targets that suit it are modelled on a log scale
    whiten: bool = False  # partial ZCA whitening, which damps the directions of high variance
    gain: float = 1.0  # a factor on all features
    by_relevance: bool = False  # whether each input has a further gain, from the earlier parts' sensitivity


@dataclass(frozen=True)
class FeatureMap:
    """A ``Coding``, fitted to the training rows."""

    coding: Coding
    features: list[list[Feature]]  # for each input
    gains: np.ndarray  # (features,)
    sample: np.ndarray  # the rows that it was fitted to
    positive_targets: list[int]  # as ``log_targets`` gives them

    @classmethod
    def fit(cls, data: TrainingData, coding: Coding, settings: FitSettings) -> Self:
        logs = log_targets(data, settings)
        most = int(np.clip(_MOST_CELLS // data.x.shape[1], _FEWEST_ROWS, _MOST_ROWS))
        rows = sample(np.arange(len(data.x)), most, settings.seed)
        shape = coding.shape._replace(powers=coding.log and bool(logs))
        columns = zip(data.schema.inputs, data.numbers[rows].T, strict=True)
        found = [shaped(item, values, shape) for item, values in columns]
        features = [[feature for feature, _ in pairs] for pairs in found]
        return cls(
            coding, features, np.array([gain for pairs in found for _, gain in pairs], float), rows, logs
        )

    def recoded(self, data: TrainingData, relevance: np.ndarray | None = None) -> TrainingData:
        gains = self.gains
        if relevance is not None:
            gains = gains * np.repeat(relevance, list(map(len, self.features)))
        z = encode_rows(self.features, data.numbers[self.sample])
        centres = z.mean(axis=0)
        scaled = (z - centres) * gains
        energy = np.square(scaled).sum() / len(z)
        if self.coding.whiten and len(gains) <= _MOST_WHITENED:
            spectrum, basis = np.linalg.eigh(scaled.T @ scaled / len(z))
            gains = gains[:, None] * (basis / np.sqrt(1 + spectrum)) @ basis.T
            energy = np.sum(spectrum / (1 + spectrum))
        gains = gains * (self.coding.gain / max(energy / ENERGY, 1) ** 0.25)

        x = np.empty((len(data.x), len(gains)), data.x.dtype)
        length = max(_CHUNK_VALUES // len(gains), len(z))
        for start in range(0, len(x), length):
            chunk = (
                z if len(z) == len(x) else encode_rows(self.features, data.numbers[start : start + length])
            )
            chunk = chunk - centres
            x[start : start + length] = chunk * gains if gains.ndim == 1 else chunk @ gains
        t = data.t
        results = data.part.results
        if not data.classifies:
            t, results = _targets(data, self.positive_targets, self.coding.log)
        part = replace(data.part, features=self.features, results=results)
        return replace(data, x=x, t=t.astype(x.dtype), part=part, centres=centres, gains=gains)


def log_targets(data: TrainingData, settings: FitSettings) -> list[int]:
    """The targets that may go on a log scale. They are positive, and skewed unless ``model.log=true``."""
    if data.classifies or settings.model.log is False:
        return []
    known = (column[~np.isnan(column)] for column in data.truth.T)
    return [
        target
        for target, values in enumerate(known)
        if len(values)
        and 0 < values.min() < values.max()
        and (settings.model.log is True or skewness(values) > _SKEWED)
    ]


def plain_coding(settings: FitSettings) -> Coding | None:
    """The coding of a plain network: None, unless the user has asked for ramps or log scales."""
    ramps = or_plain(settings.model.ramps, "ramps")
    log = or_plain(settings.model.log, "log")
    if log and settings.stop.has_goal:
        raise InputError(
            "goal_with_log",
            "Goals and milestones are in the target's units, so they cannot go with model.log=true.",
            overrides=[{"model.log": False}],
        )
    return Coding(Shape(ramps, log=log), log) if ramps or log else None


def _targets(data: TrainingData, positive: list[int], log: bool) -> tuple[np.ndarray, list[Steps]]:
    """The outputs to train on, and the steps that invert them. A ``positive`` target stays positive."""
    values = data.truth.copy()
    logs = positive if log else []
    values[:, logs] = np.log(values[:, logs])
    scaling = Targets.of_numbers(pd.DataFrame(values), data.part.output)
    results = scaling.steps
    for target, (steps, column) in enumerate(zip(results, values.T, strict=True)):
        known = column[~np.isnan(column)]
        if not len(known) or not (span := float(np.ptp(known))):
            continue
        low, high = float(known.min()), float(known.max())
        far = limits = [low - 100 * span, high + 100 * span]
        if target in positive:
            limits = [low - span, high + span / 2] if log else [low / 2, far[1]]
        for end, value in enumerate((low, high)):
            if (known == value).sum() >= max(_PILE * len(known), 5):
                limits = [value, limits[1]] if end == 0 else [limits[0], value]
        if limits != far:
            steps.append(("clip", *limits))
        if target in logs:
            steps.append(("exp",))
    return scaling.encode(values), results
