"""The parts of a blend that need no training: linear and quadratic least squares."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bptorch.blend.calibration import temperature_scaled
from bptorch.blend.candidates import TrainedPart
from bptorch.blend.features import Coding, FeatureMap, log_targets
from bptorch.ensembles.training_data import TrainingData
from bptorch.model.part import Layer
from bptorch.model.ridge import CLASS_GAIN, ridge_layer
from bptorch.model.shaping import Shape, has_ramps
from bptorch.sampling import sample
from bptorch.settings import FitSettings

MOST_LINEAR, MOST_QUADRATIC = 1_000, 12  # features; a linear part may have more if the rows are fewer
_MOST_CELLS, _FEWEST_ROWS = 200_000, 1_000  # of the rows that are fitted
_MOST_TERMS = 30
_UNAVERAGED = 1.03
_NEWTON_GAIN = 2.0  # from a miss in probability to the change in score that mends it, where that is least
_LINEAR_MARGIN, _QUADRATIC_MARGIN = 2.0, 0.5  # how far past an input's range a polynomial is followed


class Polynomial(NamedTuple):
    quadratic: bool
    log: bool
    stepwise: bool

    def __str__(self) -> str:
        degree = "quadratic" if self.quadratic else "linear"
        scaled = f"log-{degree}" if self.log else degree
        return f"stepwise {scaled}" if self.stepwise else scaled


def usual_polynomials(data: TrainingData, settings: FitSettings) -> Iterator[Polynomial]:
    features = data.x.shape[1]
    if not settings.model.linear or min(data.x.shape) > MOST_LINEAR:
        return
    scales = [False, True] if log_targets(data, settings) else [False]
    for place, log in enumerate([True] if settings.model.log is True else scales):
        for quadratic in [False, True] if place == 0 and features <= MOST_QUADRATIC else [False]:
            yield Polynomial(quadratic, log, stepwise=False)
            if features > (1 if quadratic else 2):
                yield Polynomial(quadratic, log, stepwise=True)


def fit_polynomials(
    data: TrainingData, settings: FitSettings, polynomials: Sequence[Polynomial]
) -> Iterator[TrainedPart]:
    for (quadratic, log), alike in itertools.groupby(polynomials, lambda kind: (kind.quadratic, kind.log)):
        shape = Shape(log=log, margin=_QUADRATIC_MARGIN if quadratic else _LINEAR_MARGIN)
        recoded = FeatureMap.fit(data, Coding(shape, log), settings).recoded(data)
        for kind in alike:
            yield fit_polynomial(recoded, str(kind), kind.stepwise, quadratic)


def fit_polynomial(
    data: TrainingData, name: str, stepwise: bool, quadratic: bool, start: list[Layer] | None = None
) -> TrainedPart:
    """Ridge regression on all terms, or on those that ``stepwise`` regression picks. Each fold has one.

    What it learns is added to a ``start``, if there is one.
    """
    count = data.x.shape[1]
    left, right = np.triu_indices(count + 1 if quadratic else 0)  # the feature after the last is 1
    owners = np.repeat(np.arange(len(data.schema.inputs)), list(map(len, data.part.features)))
    owners, curved = np.append(owners, -1), [*map(has_ramps, data.schema.inputs, data.numbers.T), True]
    # Within a category or a column of two values, a product says nothing new, and is wrong for an empty cell.
    left, right = (
        one[(owners[left] != owners[right]) | np.take(curved, owners[left])] for one in (left, right)
    )
    used = sample(np.arange(len(data.x)), max(_MOST_CELLS // max(count, len(left)), _FEWEST_ROWS))
    terms, t, weights = (one[used].astype(float) for one in (data.x, data.t, data.weights))
    gain, before = CLASS_GAIN if data.classifies else 1, np.zeros(())
    if start:
        nodes = start[0].outputs("square", terms) if quadratic else terms
        t, gain = t - start[-1].outputs(data.part.output, nodes), min(gain, _NEWTON_GAIN)
        before = _forms(start) if quadratic else np.column_stack(start[0])
    if quadratic:
        terms = np.column_stack([terms, np.ones(len(terms))])
        terms = terms[:, left[:-1]] * terms[:, right[:-1]]

    def member(weights: np.ndarray) -> list[Layer]:
        trains, weight = weights > 0, np.zeros((t.shape[1], terms.shape[1]))
        if not trains.any():
            return member(np.ones(len(t)))
        a, wanted, weights = terms[trains], t[trains], weights[trains]
        chosen = _forward_selection(a, np.nan_to_num(wanted), weights) if stepwise else slice(None)
        weight[:, chosen], bias = ridge_layer(a[:, chosen], wanted, weights)
        if quadratic:
            forms = np.zeros((len(bias), count + 1, count + 1))
            forms[:, left, right] = gain * np.column_stack([weight, bias])
            return _squares(forms + before)
        both = gain * np.column_stack([weight, bias]) + before
        return [Layer(both[:, :-1], both[:, -1])]

    data = replace(data, part=replace(data.part, activation="square" if quadratic else "linear", name=name))
    folds = list(range(data.fold_count))
    validation = data.out_of_fold([member(weights * (data.folds[used] != fold)) for fold in folds], folds)
    part = data.part_with([member(weights)])
    if data.classifies and not start:
        part, validation = temperature_scaled(part, data, validation)
    return TrainedPart(part, validation, discount=_UNAVERAGED)


def _forward_selection(a: np.ndarray, t: np.ndarray, weights: np.ndarray) -> list[int]:
    """Adds the term that explains most, while that is more than the best of so many would by chance."""
    a, t = ((one - np.average(one, axis=0, weights=weights)) * np.sqrt(weights)[:, None] for one in (a, t))
    # What is left of each term's sum of squares, of its products with the targets, and of theirs.
    lengths, cross, left = np.einsum("rc,rc->c", a, a), a.T @ t, np.square(t).sum()
    chosen, least = list[int](), 1e-8 * lengths + 1e-12
    bar = (2 + 2 * np.log(a.shape[1]) / t.shape[1]) / len(a)
    factor = np.zeros((min(max(len(a) // 3, 1), a.shape[1], _MOST_TERMS), a.shape[1]))  # Cholesky's, of aᵀa
    for row in factor:
        gains = np.square(cross).sum(axis=1) / np.where(lengths > least, lengths, np.inf)
        if chosen and gains.max() <= -np.expm1(-bar) * max(left, 0) + 1e-12:
            break
        chosen.append(best := int(gains.argmax()))
        length = np.sqrt(lengths[best] or 1)
        row[:] = (a[:, best] @ a - factor[:, best] @ factor) / length
        lengths, cross, left = (
            lengths - row * row,
            cross - row[:, None] * cross[best] / length,
            left - gains[best],
        )
    return chosen


def _forms(layers: list[Layer]) -> np.ndarray:
    """The reverse of ``_squares``."""
    nodes = np.column_stack(layers[0])
    forms = np.einsum("on,ni,nj->oij", layers[1].weight, nodes, nodes)
    forms[:, -1, -1] += layers[1].bias
    return forms


def _squares(forms: np.ndarray) -> list[Layer]:
    """Each output's quadratic form of the features and 1, as a weighted sum of squares along its axes."""
    spectra, axes = np.linalg.eigh((forms + forms.swapaxes(1, 2)) / 2)
    nodes = axes.swapaxes(1, 2).reshape(-1, forms.shape[1])
    return [Layer(nodes[:, :-1], nodes[:, -1]), Layer(block_diag(*spectra), np.zeros(len(forms)))]
