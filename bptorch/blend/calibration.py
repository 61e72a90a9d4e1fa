"""Calibration from out-of-fold errors: conformal prediction, temperature scaling, applicability domain."""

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
# Limits on the sample of rows that the interval widths are fitted to.
_MOST_CELLS = 400_000
_FEWEST_ROWS = 500
_OPTIMISM = 2.0  # without it, a 90% interval from nine triplicates holds about 84%
_INVERSE_TEMPERATURE = (0.02, 2.0)  # the range of the factor on the logits


@np.errstate(all="ignore")  # a held-out row may be an outlier
def calibrated(model: Model, data: TrainingData, validation: np.ndarray, adaptive: bool, seed: int) -> Model:
    """Add conformal prediction intervals, and the clusters of the applicability domain, to a model.

    If ``adaptive``, each residual is normalised by its row's width factors (normalised conformal prediction).
    Otherwise all intervals have the same width, and no clusters are fitted.
    """
    uncertainty = model.uncertainty
    domain = model.domain
    levels = uncertainty.levels(validation)
    errors = np.abs(levels - uncertainty.levels(data.truth))
    groups = data.scored_groups
    if adaptive and groups.any():
        most = max(_MOST_CELLS // sum(map(len, model.schema.features)), _FEWEST_ROWS)
        used = sample(np.arange(len(errors)), most, seed)
        features = encode_rows(model.schema.features, data.numbers[used])
        errors = errors[used]
        levels = levels[used]
        _, firsts, groups = np.unique(groups[used], return_index=True, return_inverse=True)
        if domain.clusters:  # a warm start brings its clusters
            distances = domain.clusters.distances(features)
        else:
            clusters, distances = Clusters.fit(features, groups, seed)
            domain = domain._replace(clusters=clusters)
        if not data.classifies:
            rows = features, levels, np.square(distances)[:, None]
            sizes = errors / computed(add_width_factors, *rows)
            # Replicates have correlated errors, so only the first row of each group is used.
            noise = NoiseModel.fit(features[firsts], levels[firsts], sizes[firsts])
            uncertainty = uncertainty._replace(noise=noise)
            errors /= computed(partial(add_width_factors, noise=noise), *rows)
    if not data.classifies:
        count = data.groups.max() + 1
        if count == data.scored_groups.max() + 1:  # these same groups chose when to stop
            errors *= 1 + _OPTIMISM * (1 / count - 1 / len(data.groups))
        uncertainty = uncertainty._replace(residuals=_residuals(errors, groups))
    return replace(model, uncertainty=uncertainty, domain=domain)


def _residuals(errors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each target's sorted errors. If there are very many, evenly spaced quantiles of them.

    Conformal prediction takes a higher quantile than its level, the more so the smaller the sample. The
    sample is the groups and not the rows, so the quantiles here are raised to match.
    """
    known = ~np.isnan(errors)
    residuals = np.full((min(known.sum(axis=0).max(), _MOST_RESIDUALS), errors.shape[1]), NO_RESIDUAL)
    for column, sizes, present in zip(residuals.T, errors.T, known.T, strict=True):
        if rows := int(present.sum()):
            count = min(rows, _MOST_RESIDUALS)
            effective = rows**2 / np.square(np.bincount(groups[present])).sum()  # Kish's number of groups
            ranks = np.arange(1, count + 1) / (count + 1) * rows * (1 + 1 / effective)
            column[-count:] = np.sort(sizes[present])[ranks.round(6).astype(int).clip(1, rows) - 1]
    return residuals


def temperature_scaled(part: Part, data: TrainingData, validation: np.ndarray) -> tuple[Part, np.ndarray]:
    """Temperature scaling: fit one factor on the logits, to minimise the out-of-fold log loss.

    The logits are scaled about the logarithms of the class frequencies. As in Platt scaling, the labels are
    smoothed, as if two more rows followed those frequencies. So a few rows that are all predicted correctly
    do not give probabilities of 0 and 1.
    """
    known = ~np.isnan(validation).any(axis=1)
    truth = data.truth[known]
    weights = data.weights[known]
    logits = np.log(validation[known])
    counts = data.weights @ data.truth + 0.5
    prior = np.log(counts / counts.sum())
    smoothing = 2 / (len(truth) + 4)
    soft = truth * (1 - smoothing) + smoothing * np.exp(prior)

    def loss(factor: float) -> float:
        return float(-weights @ (soft * log_softmax(prior + factor * (logits - prior), axis=1)).sum(axis=1))

    factor = minimize_scalar(loss, bounds=_INVERSE_TEMPERATURE, method="bounded", options={"xatol": 1e-3}).x
    members = []
    for *hidden, (weight, bias) in part.members:
        last = Layer(factor * weight, prior + factor * (bias - prior)).astype(weight.dtype)
        members.append([*hidden, last])
    validation = validation.copy()
    validation[known] = np.exp(log_softmax(prior + factor * (logits - prior), axis=1))
    return replace(part, members=members), validation
