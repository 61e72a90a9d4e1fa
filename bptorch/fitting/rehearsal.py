"""Rehearsal against forgetting: a warm start also trains on the saved model's own answers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.ensembles.training_data import TrainingData
from bptorch.model.core import CoreModel
from bptorch.model.inputs import NumberInput, encode_rows
from bptorch.sampling import sample

_ROWS = 600
_DRAWS = 4  # for each row that is wanted, since many fall outside the domain
_MOST_CELLS = 400_000
_COMPARED_ROWS = 1_500
_SPACINGS = 1.5  # a point is among the table's rows within this many times their widest usual spacing
_SLIGHT = 0.05  # of an input's range, and of the rows
_SHIFT = 2.0  # standard deviations of the errors
_SPANNED = 0.7  # rows that span this share of every input's old range cover the domain themselves


def with_rehearsal(data: TrainingData, start: CoreModel, seed: int) -> TrainingData:
    """The rows, and then points of the saved model's domain with its answers there.

    Points among the table's own rows are left out, so new measurements always overrule the saved model.
    """
    count = int(np.clip(_MOST_CELLS // data.x.shape[1], 50, _ROWS))
    numbers = _domain_points(start, count, np.random.default_rng([seed, 8]))
    x = encode_rows(data.schema.features, numbers, data.x.dtype)
    rows = data.x[data.weights > 0]
    overruled = _lie_inside(data, start) and (_span(rows, x) or _has_shifted(data, start))
    if overruled or not (apart := _are_apart(x, rows)).any():
        return data
    numbers, x = numbers[apart], x[apart]
    truth = start.values(numbers)
    added = np.ones(len(x), np.int64)
    # Up to half of the points validate, so that early stopping sees any forgetting. The rest count as seen.
    watched = min(len(x) // 2, 2 * (len(data.x) - data.seen_count)) if data.can_validate else 0
    folds = data.fold_count * added
    folds[:watched] = np.arange(watched) % max(data.fold_count, 1)
    return replace(
        data,
        numbers=np.vstack([data.numbers, numbers]),
        truth=np.vstack([data.truth, truth]),
        x=np.vstack([data.x, x]),
        t=np.vstack([data.t, data.schema.targets.encode(truth).astype(x.dtype)]),
        folds=np.append(data.folds, folds),
        groups=np.append(data.groups, data.groups.max() + added.cumsum()),
        weights=np.append(data.weights, added),
        seen_count=data.seen_count + len(x) - watched,
    )


def _domain_points(model: CoreModel, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random rows within the inputs' ranges: the nearest to the training rows, if the model can tell."""
    clusters = model.domain.clusters
    draws = count * (_DRAWS if clusters else 1)
    features = clusters.drawn(draws // 2, rng) if clusters else None
    columns = []
    position = 0
    for item in model.inputs:
        if isinstance(item, NumberInput):
            column = rng.uniform(item.low, item.high, draws)
            if features is not None and item.features:
                column[: len(features)] = features[:, position] * item.scale + item.centre
            column = column.clip(item.low, item.high)
            column = column.round() if item.whole else column
        else:
            column = rng.choice(len(item.shares), draws, p=np.divide(item.shares, sum(item.shares))).astype(
                float
            )
        columns.append(column)
        position += len(item.features)
    points = rng.permutation(np.column_stack(columns))
    return points[np.argsort(model.distances(points).clip(1), kind="stable")[:count]]


def _span(rows: np.ndarray, points: np.ndarray) -> bool:
    low, high = np.quantile(points, [0.02, 0.98], axis=0)
    overlap = np.minimum(rows.max(axis=0), high) - np.maximum(rows.min(axis=0), low)
    return bool((overlap >= _SPANNED * (high - low)).all())


def _lie_inside(data: TrainingData, start: CoreModel) -> bool:
    """Whether nearly all rows lie within the saved model's ranges, or just beyond."""
    outside = np.zeros(len(data.weighted_numbers), bool)
    for item, values in zip(start.inputs, data.weighted_numbers.T, strict=True):
        if isinstance(item, NumberInput):
            outside |= np.abs(values - values.clip(item.low, item.high)) > _SLIGHT * (item.high - item.low)
    return bool(outside.mean() < _SLIGHT)


def _has_shifted(data: TrainingData, start: CoreModel) -> bool:
    """Whether the rows all miss one way, so that the old answers are outdated."""
    rows = sample(np.flatnonzero(data.weights), _COMPARED_ROWS)
    errors = pd.DataFrame(data.truth[rows] - start.values(data.numbers[rows]))
    return bool((errors.mean().abs() > _SHIFT * errors.std()).any())


def _are_apart(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors  # slow to import

    rows = np.unique(sample(rows, _COMPARED_ROWS), axis=0)
    if len(rows) < 2:
        return np.ones(len(points), bool)
    search = NearestNeighbors(n_neighbors=1).fit(rows)
    spacing = np.quantile(search.kneighbors()[0], 0.95)
    # With many inputs all distances are alike, but a point that is outside one input's range is still apart.
    margin = np.ptp(rows, axis=0) / max(len(rows), 20)
    outside = ((points < rows.min(axis=0) - margin) | (points > rows.max(axis=0) + margin)).any(axis=1)
    return outside | (search.kneighbors(points)[0][:, 0] > _SPACINGS * spacing)
