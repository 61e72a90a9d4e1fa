"""``model.hidden=auto`` and ``solver=auto``: train each candidate, and stack them into one model."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bptorch.blend.assembly import assemble
from bptorch.blend.auto import further_candidates
from bptorch.blend.candidates import Candidate, TrainedPart, best_part, within_limits
from bptorch.blend.polynomials import Polynomial, fit_polynomials
from bptorch.blend.stacking import relative_targets, stacked_validation, stacking_weights
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import MAIN, Ensemble, copy_state
from bptorch.ensembles.record import FitRecord, Search, Trial
from bptorch.ensembles.training_data import TrainingData
from bptorch.settings import FitSettings

_MANY_ROWS = 2_000  # with this many rows, fitting a few stacking weights adds no optimistic bias
_ROWS_AN_INPUT = 10  # with fewer, relevance estimated from all folds would make validation optimistic
_FURTHER_STAGES = 6  # about as many as ``solver=auto`` adds


def train_blend(
    data: TrainingData,
    settings: FitSettings,
    context: Context,
    planned: Sequence[Candidate],
    polynomials: Sequence[Polynomial],
) -> FitRecord:
    tried, refits = _train_networks(data, settings, context, planned)
    if all(result.diverged for result in tried):
        return assemble([max(tried, key=lambda result: len(result.part.members))], settings)
    if not context.cancellation.requested:
        tried += fit_polynomials(data, settings, polynomials)
    usable = [result for result in tried if not result.diverged]
    values = np.array([result.validation for result in usable])
    values[:, np.isnan(values).any(axis=0)] = np.nan  # with few members, networks do not cover every fold
    errors = {result.part.name: data.error(covered) for result, covered in zip(usable, values, strict=True)}
    if settings.model.members == 1 or settings.model.combine == "best":
        usable = [min(usable, key=lambda result: errors[result.part.name])]
    relative = relative_targets(usable, data)
    names = [result.part.name for result in usable]
    weights = dict(zip(names, stacking_weights(usable, data, relative), strict=True))

    chosen = []
    for result in sorted(usable, key=lambda result: (result.ensemble is None, -weights[result.part.name])):
        if weight := weights[name := result.part.name]:
            if result.ensemble and result.ensemble.elapsed and refits[name] and not context.halts():
                _refit(result.ensemble, refits[name], context)
                result = TrainedPart.of(result.ensemble, settings.model.calibrate, name)
            chosen.append(result._replace(part=replace(result.part, share=weight)))
    validation = stacked_validation(usable, data, relative) if data.groups.max() < _MANY_ROWS else None
    record = assemble(chosen, settings, context, relative=relative, validation=validation)
    trials = [
        _trial(result, errors.get(result.part.name, np.inf), weights.get(result.part.name, 0.0))
        for result in tried
    ]
    trials.sort(key=lambda trial: (-(trial.share or 0), trial.error))
    verdict = (
        "The stacking weights were fitted to the out-of-fold errors by non-negative least squares. "
        f"The blend's validation error is {record.validation_error:.4g}."
    )
    kind = "auto" if settings.solver.name == "auto" else "blend"
    return replace(record, search=Search(kind, data.measure, trials, verdict))


def _train_networks(
    data: TrainingData, settings: FitSettings, context: Context, planned: Sequence[Candidate]
) -> tuple[list[TrainedPart], dict[str, float]]:
    """Train each candidate while time allows. Returns the parts, and each one's ``refit`` by name."""
    trained = list[TrainedPart]()
    refits = {}
    candidates: Iterable[Candidate] = planned
    context.meter.expect(len(planned))
    if settings.solver.name == "auto":
        further = further_candidates(data, settings, bool(planned), trained)
        candidates = itertools.chain(planned, within_limits(further, needs_first=not planned))
        context.meter.expect(len(planned) + _FURTHER_STAGES)
    for candidate in candidates:
        if trained and context.halts():
            break
        by_relevance = candidate.features and candidate.features.coding.by_relevance
        relevance = _relevance(data, trained) if by_relevance else None
        ensemble = candidate.ensemble(data, candidate.name if trained else MAIN, relevance)
        context.train(ensemble)
        result = TrainedPart.of(ensemble, settings.model.calibrate, candidate.name)
        trained.append(result._replace(discount=candidate.discount))
        refits[candidate.name] = candidate.refit
    return trained, refits


def _relevance(data: TrainingData, trained: list[TrainedPart]) -> np.ndarray | None:
    """A gain for each input, from the sensitivity of the best networks so far."""
    _, best = best_part(data, trained)
    used = [bool(features) for features in data.schema.features]
    if best is None or len(data.x) < _ROWS_AN_INPUT * sum(used):
        return None
    gains = np.sqrt(best.part.sensitivity(data.numbers) + 0.01)
    return gains / np.sqrt(np.square(gains[used]).mean())


def _refit(ensemble: Ensemble, fraction: float, context: Context) -> None:
    """Continue training on all rows, for this fraction of the epochs that gave the best validation error.

    The out-of-fold values are still those from before the refit.
    """
    history = ensemble.recorder.history()
    best = np.nan_to_num(history.curves["error/validation"], nan=np.inf).mean(axis=1).argmin()
    epochs = max(1, round(fraction * np.nanmax(history.epochs[best])))
    stop = replace(ensemble.recipe.stop, max_epochs=epochs, patience=None, milestones=[])
    recipe = replace(ensemble.recipe, stop=stop, validates=False)
    whole = Ensemble(ensemble.data, recipe, f"{ensemble.name}, all rows")
    whole.network.mask.copy_(ensemble.network.mask)
    copy_state(ensemble.solver.state(), whole.solver.state())
    whole.continue_from(whole.progress.running, ensemble.progress.kept)
    context.train(whole, prunes=False)
    if len(whole.healthy) == whole.network.members:
        ensemble.refitted = whole


def _trial(result: TrainedPart, error: float, weight: float) -> Trial:
    outcome = "chosen" if weight else "diverged" if result.diverged else "beaten"
    if result.ensemble:
        return Trial.of(result.part.name, list(result.ensemble.network.sizes), error, outcome, weight)
    count = sum(int(np.count_nonzero(array)) for layer in result.part.members[0] for array in layer)
    return Trial(result.part.name, [], count, error, outcome, weight > 0, weight)
