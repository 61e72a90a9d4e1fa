"""The parts of a blend that are solved directly: linear and quadratic ridge regression."""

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

MOST_LINEAR = 1_000  # features; more are allowed if there are no more rows than this
MOST_QUADRATIC = 12  # features
# Limits on the sample of rows that a polynomial is fitted to.
_MOST_CELLS = 200_000
_FEWEST_ROWS = 1_000
_MOST_TERMS = 30
_UNAVERAGED = 1.03  # the ``discount`` of a part that is not an average of several members
_NEWTON_GAIN = 2.0  # the smallest factor from an error in probability to the change in logit that corrects it
# How far a polynomial extrapolates, as a multiple of the input's range.
_LINEAR_MARGIN = 2.0
_QUADRATIC_MARGIN = 0.5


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
    for (quadratic, log), kinds in itertools.groupby(polynomials, lambda kind: (kind.quadratic, kind.log)):
        shape = Shape(log=log, margin=_QUADRATIC_MARGIN if quadratic else _LINEAR_MARGIN)
        recoded = FeatureMap.fit(data, Coding(shape, log), settings).recoded(data)
        for kind in kinds:
            yield fit_polynomial(recoded, str(kind), kind.stepwise, quadratic)


def fit_polynomial(
    data: TrainingData, name: str, stepwise: bool, quadratic: bool, start: list[Layer] | None = None
) -> TrainedPart:
    """Ridge regression on all terms, or on those that forward ``stepwise`` selection picks.

    It is fitted once for each fold, for the out-of-fold values, and once to all rows. With a ``start``, it is
    fitted to the residuals of that start and added to it.
    """
    count = data.x.shape[1]
    left, right = np.triu_indices(count + 1 if quadratic else 0)  # the feature after the last is 1
    owners = np.repeat(np.arange(len(data.schema.inputs)), list(map(len, data.part.features)))
    owners = np.append(owners, -1)
    curved = [*map(has_ramps, data.schema.inputs, data.numbers.T), True]
    # A product within one categorical or two-valued input is redundant, and is wrong for a missing value.
    left, right = (
        side[(owners[left] != owners[right]) | np.take(curved, owners[left])] for side in (left, right)
    )
    used = sample(np.arange(len(data.x)), max(_MOST_CELLS // max(count, len(left)), _FEWEST_ROWS))
    terms, t, weights = (array[used].astype(float) for array in (data.x, data.t, data.weights))
    gain = CLASS_GAIN if data.classifies else 1
    before = np.zeros(())
    if start:
        nodes = start[0].outputs("square", terms) if quadratic else terms
        t = t - start[-1].outputs(data.part.output, nodes)
        gain = min(gain, _NEWTON_GAIN)
        before = _forms(start) if quadratic else np.column_stack(start[0])
    if quadratic:
        terms = np.column_stack([terms, np.ones(len(terms))])
        terms = terms[:, left[:-1]] * terms[:, right[:-1]]

    def member(weights: np.ndarray) -> list[Layer]:
        trains = weights > 0
        weight = np.zeros((t.shape[1], terms.shape[1]))
        if not trains.any():
            return member(np.ones(len(t)))
        a = terms[trains]
        wanted = t[trains]
        weights = weights[trains]
        chosen = _forward_selection(a, np.nan_to_num(wanted), weights) if stepwise else slice(None)
        weight[:, chosen], bias = ridge_layer(a[:, chosen], wanted, weights)
        if quadratic:
            forms = np.zeros((len(bias), count + 1, count + 1))
            forms[:, left, right] = gain * np.column_stack([weight, bias])
            return _squares(forms + before)
        both = gain * np.column_stack([weight, bias]) + before
        return [Layer(both[:, :-1], both[:, -1])]

    data = replace(data, part=replace(data.part, activation="square" if quadratic else "linear", name=name))

    def on_folds(numbers: np.ndarray) -> np.ndarray:
        folded = replace(data, folds=numbers)
        folds = list(range(folded.fold_count))
        return folded.out_of_fold([member(weights * (numbers[used] != fold)) for fold in folds], folds)

    validation = on_folds(data.folds)
    part = data.part_with([member(weights)])
    if data.classifies and not start:
        part, validation = temperature_scaled(part, data, validation)
    return TrainedPart(part, validation, discount=_UNAVERAGED, on_folds=on_folds)


def _forward_selection(a: np.ndarray, t: np.ndarray, weights: np.ndarray) -> list[int]:
    """Forward stepwise selection of columns of ``a``.

    Adds the term that explains most, while it explains more than the best of that many terms would by chance.
    """
    a, t = (
        (array - np.average(array, axis=0, weights=weights)) * np.sqrt(weights)[:, None] for array in (a, t)
    )
    # The unexplained part of each term's sum of squares, of its products with the targets, and of the
    # targets' sum of squares.
    lengths = np.einsum("rc,rc->c", a, a)
    cross = a.T @ t
    unexplained = np.square(t).sum()
    chosen = list[int]()
    least = 1e-8 * lengths + 1e-12
    threshold = (2 + 2 * np.log(a.shape[1]) / t.shape[1]) / len(a)
    factor = np.zeros((min(max(len(a) // 3, 1), a.shape[1], _MOST_TERMS), a.shape[1]))  # Cholesky, of aᵀa
    for row in factor:
        gains = np.square(cross).sum(axis=1) / np.where(lengths > least, lengths, np.inf)
        if chosen and gains.max() <= -np.expm1(-threshold) * max(unexplained, 0) + 1e-12:
            break
        chosen.append(best := int(gains.argmax()))
        length = np.sqrt(lengths[best] or 1)
        row[:] = (a[:, best] @ a - factor[:, best] @ factor) / length
        lengths = lengths - row * row
        cross = cross - row[:, None] * cross[best] / length
        unexplained = unexplained - gains[best]
    return chosen


def _forms(layers: list[Layer]) -> np.ndarray:
    """The inverse of ``_squares``."""
    nodes = np.column_stack(layers[0])
    forms = np.einsum("on,ni,nj->oij", layers[1].weight, nodes, nodes)
    forms[:, -1, -1] += layers[1].bias
    return forms


def _squares(forms: np.ndarray) -> list[Layer]:
    """Each output's quadratic form of the features and 1, as a sum of squares along its eigenvectors."""
    spectra, axes = np.linalg.eigh((forms + forms.swapaxes(1, 2)) / 2)
    nodes = axes.swapaxes(1, 2).reshape(-1, forms.shape[1])
    return [Layer(nodes[:, :-1], nodes[:, -1]), Layer(block_diag(*spectra), np.zeros(len(forms)))]
