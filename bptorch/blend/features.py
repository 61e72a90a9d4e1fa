"""The training rows as one part of a blend sees them: its own features, and its own scale for the targets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.model.graph import Steps
from bptorch.model.inputs import encode_rows
from bptorch.model.shaping import Shape, shaped, skewness
from bptorch.model.targets import Targets
from bptorch.settings import FitSettings

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 2_000_000, 1_000  # that the features are fitted to
_CHUNK_VALUES = 2**20
_SKEWED = 0.8
_PILE = 0.03  # the share of the rows at a target's end that makes it a limit, as 0% and 100% are
_MOST_WHITENED = 600  # features
ENERGY = 8.0  # the features' mean sum of squares, past which they are turned down to keep the steps short


class Coding(NamedTuple):
    shape: Shape = Shape()
    log: bool = False  # whether the targets that suit it are learnt on a log scale
    whiten: bool = False  # whether directions that many features share are damped
    gain: float = 1.0  # on all features
    relevance: np.ndarray | None = None  # a further gain for each input


def log_targets(rows: TrainingData, settings: FitSettings) -> list[int]:
    """The targets that may go on a log scale: positive, and unless ``model.log=true`` skewed."""
    if rows.coding.task != "regression" or settings.model.log is False:
        return []
    known = (one[~np.isnan(one)] for one in rows.truth.T)
    return [
        target
        for target, values in enumerate(known)
        if len(values)
        and 0 < values.min() < values.max()
        and (settings.model.log is True or skewness(values) > _SKEWED)
    ]


def coded_as_set(rows: TrainingData, settings: FitSettings) -> TrainingData:
    """For one ensemble whose user has asked for ramps or log scales."""
    model, stop = settings.model, settings.stop
    if rows.gains is not None or not (model.ramps or model.log):
        return rows
    if rows.coding.window:  # which has chosen its scale already
        if model.ramps:
            raise InputError("model.ramps is not for forecasts.")
        return rows
    if model.log and (stop.sse is not None or stop.mse is not None or stop.milestones):
        raise InputError(
            "Goals and milestones are in the target's units, so they cannot go with model.log=true."
        )
    return recoded(rows, Coding(Shape(model.ramps, log=model.log), model.log), settings)


def recoded(rows: TrainingData, coding: Coding, settings: FitSettings) -> TrainingData:
    model, logs = rows.coding, log_targets(rows, settings)
    most = np.clip(_MOST_CELLS // rows.x.shape[1], _FEWEST_ROWS, _MOST_ROWS)
    sample = rows.numbers[np.sort(np.random.default_rng([settings.seed, 8]).permutation(len(rows.x))[:most])]
    shape = coding.shape._replace(powers=coding.log and bool(logs))
    found = [shaped(item, values, shape) for item, values in zip(model.inputs, sample.T, strict=True)]
    features = [[feature for feature, _ in own] for own in found]
    gains = np.array([gain for own in found for _, gain in own], float)
    if coding.relevance is not None:
        gains *= np.repeat(coding.relevance, list(map(len, found)))
    z = encode_rows(features, sample)
    centres = z.mean(axis=0)
    scaled = (z - centres) * gains
    energy = np.square(scaled).sum() / len(z)
    if coding.whiten and len(gains) <= _MOST_WHITENED:
        spectrum, basis = np.linalg.eigh(scaled.T @ scaled / len(z))
        gains = gains[:, None] * (basis / np.sqrt(1 + spectrum)) @ basis.T
        energy = np.sum(spectrum / (1 + spectrum))
    gains *= coding.gain / max(energy / ENERGY, 1) ** 0.25

    x, length = np.empty((len(rows.x), len(gains)), rows.x.dtype), max(_CHUNK_VALUES // len(gains), len(z))
    for start in range(0, len(x), length):
        own = z if len(z) == len(x) else encode_rows(features, rows.numbers[start : start + length])
        own = own - centres
        x[start : start + length] = own * gains if gains.ndim == 1 else own @ gains
    t, results = (
        (rows.t, model.parts[0].results) if model.task != "regression" else _targets(rows, logs, coding.log)
    )
    part = replace(model.parts[0], features=features, results=results)
    return replace(
        rows, x=x, t=t.astype(x.dtype), coding=replace(model, parts=[part]), centres=centres, gains=gains
    )


def _targets(rows: TrainingData, logs: list[int], log: bool) -> tuple[np.ndarray, list[Steps]]:
    """The outputs to learn, and the steps back from them. One of ``logs`` stays positive on either scale."""
    values = rows.truth.copy()
    values[:, logs * log] = np.log(values[:, logs * log])
    scaling = Targets.of_numbers(pd.DataFrame(values), rows.coding.output)
    results = scaling.steps
    for target, (steps, column) in enumerate(zip(results, values.T, strict=True)):
        known = column[~np.isnan(column)]
        if not len(known) or not (span := float(np.ptp(known))):
            continue
        low, high = float(known.min()), float(known.max())
        far = limits = [low - 100 * span, high + 100 * span]
        if target in logs:
            limits = [low - span, high + span / 2] if log else [low / 2, far[1]]
        for end, value in enumerate((low, high)):
            if (known == value).sum() >= max(_PILE * len(known), 5):
                limits = [value, limits[1]] if end == 0 else [limits[0], value]
        steps += [("clip", *limits)] * (limits != far) + [("exp",)] * (log and target in logs)
    return scaling.encode(values), results
