"""What the out-of-fold errors add to a model: intervals, calibrated probabilities, and where its rows lie."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from bptorch.ensembles.training_data import TrainingData
from bptorch.inference.model import Model
from bptorch.model.clusters import Clusters
from bptorch.model.graph import computed
from bptorch.model.inputs import encode_rows
from bptorch.model.noise import NoiseModel
from bptorch.model.part import Layer, Part
from bptorch.model.uncertainty import NO_RESIDUAL, add_width_factors
from bptorch.sampling import sample

_MOST_RESIDUALS = 1_999  # kept in the model for its intervals
_MOST_CELLS, _FEWEST_ROWS = 400_000, 500  # of the rows that the widths are fitted to
_SHARPNESS = (0.02, 2.0)  # the range of the factor on the classes' scores


@np.errstate(all="ignore")  # a held-out row may be an outlier
def calibrated(model: Model, data: TrainingData, validation: np.ndarray, adaptive: bool, seed: int) -> Model:
    """The model with its clusters and its conformal intervals. Unless ``adaptive``, those have one width."""
    uncertainty, domain = model.uncertainty, model.domain
    levels = uncertainty.levels(validation)
    errors = np.abs(levels - uncertainty.levels(data.truth))
    if adaptive and data.groups.any():
        most = max(_MOST_CELLS // sum(map(len, model.schema.features)), _FEWEST_ROWS)
        used = sample(np.arange(len(errors)), most, seed)
        features = encode_rows(model.schema.features, data.numbers[used])
        errors, levels = errors[used], levels[used]
        _, firsts, groups = np.unique(data.groups[used], return_index=True, return_inverse=True)
        if domain.clusters:  # those of a warm start
            distances = domain.clusters.distances(features)
        else:
            clusters, distances = Clusters.fit(features, groups, seed)
            domain = domain._replace(clusters=clusters)
        if not data.classifies:
            rows = features, levels, np.square(distances)[:, None]
            sizes = errors / computed(add_width_factors, *rows)
            noise = NoiseModel.fit(features[firsts], levels[firsts], sizes[firsts])  # replicates err alike
            uncertainty = uncertainty._replace(noise=noise)
            errors /= computed(partial(add_width_factors, noise=noise), *rows)
    if not data.classifies:
        uncertainty = uncertainty._replace(residuals=_residuals(errors))
    return replace(model, uncertainty=uncertainty, domain=domain)


def _residuals(errors: np.ndarray) -> np.ndarray:
    """Each target's sorted errors; of very many, evenly spaced ones."""
    each = [np.sort(column[~np.isnan(column)]) for column in errors.T]
    residuals = np.full((min(max(map(len, each)), _MOST_RESIDUALS), len(each)), NO_RESIDUAL)
    for column, sizes in zip(residuals.T, each, strict=True):
        count = min(len(sizes), _MOST_RESIDUALS)
        column[len(column) - count :] = sizes[np.arange(1, count + 1) * (len(sizes) + 1) // (count + 1) - 1]
    return residuals


def temperature_scaled(part: Part, data: TrainingData, validation: np.ndarray) -> tuple[Part, np.ndarray]:
    """Move the classes' scores towards or away from their frequencies, to lower the out-of-fold log loss.

    As in Platt's method, two further rows are taken to follow the frequencies and not the networks. So a few
    rows that are all right do not make them certain.
    """
    known = ~np.isnan(validation).any(axis=1)
    truth, weights, scores = data.truth[known], data.weights[known], np.log(validation[known])
    counts = data.weights @ data.truth + 0.5
    prior, smoothing = np.log(counts / counts.sum()), 2 / (len(truth) + 4)
    soft = truth * (1 - smoothing) + smoothing * np.exp(prior)

    def loss(factor: float) -> float:
        return float(-weights @ (soft * log_softmax(prior + factor * (scores - prior), axis=1)).sum(axis=1))

    factor = minimize_scalar(loss, bounds=_SHARPNESS, method="bounded", options={"xatol": 1e-3}).x
    members = []
    for *hidden, (weight, bias) in part.members:
        last = Layer(factor * weight, prior + factor * (bias - prior)).astype(weight.dtype)
        members.append([*hidden, last])
    validation = validation.copy()
    validation[known] = np.exp(log_softmax(prior + factor * (scores - prior), axis=1))
    return replace(part, members=members), validation
