"""``model.hidden=auto`` and ``solver=auto``: fit each recipe's part, and blend the parts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from lightning.pytorch.callbacks import Checkpoint

from bptorch.blend.assembly import Fitted, assemble
from bptorch.blend.auto import further_recipes
from bptorch.blend.features import Coding, log_targets, recoded
from bptorch.blend.polynomials import MOST_LINEAR, MOST_QUADRATIC, polynomial
from bptorch.blend.recipes import Recipe, is_shaped, usual_recipes
from bptorch.blend.stacking import blended_validation, relative_targets, shares
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.record import FitRecord, Search, Trial
from bptorch.ensembles.stages import pruning, refit
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import TooLargeError
from bptorch.model.shaping import Shape
from bptorch.settings import FitSettings
from bptorch.training.runner import MAIN, Runner

_MANY_ROWS = 2_000
_LINEAR_MARGIN, _QUADRATIC_MARGIN = 2.0, 0.5  # how far past an input's range a polynomial is trusted


def blend(rows: TrainingData, settings: FitSettings, runner: Runner, notes: list[str]) -> FitRecord:
    tried, refits = _networks(rows, settings, runner)
    if not any(map(_is_judged, tried)):
        return assemble([max(tried, key=lambda one: len(one.part.members))], notes=notes)
    if is_shaped(rows, settings) and settings.model.linear:
        tried += _polynomials(rows, settings)
    usable = list(filter(_is_judged, tried))
    values = np.array([one.validation for one in usable])
    values[:, np.isnan(values).any(axis=0)] = np.nan  # with few members, networks do not cover every fold
    errors = {one.part.name: rows.error(own) for one, own in zip(usable, values, strict=True)}
    if settings.model.members == 1 or settings.model.combine == "best":
        usable = [min(usable, key=lambda one: errors[one.part.name])]
    relative = relative_targets(usable, rows)
    found = dict(zip((one.part.name for one in usable), shares(usable, rows, relative), strict=True))

    chosen = []
    for one in sorted(usable, key=lambda one: (one.ensemble is None, -found[one.part.name])):
        if share := found[name := one.part.name]:
            if one.ensemble and refits[name]:
                refit(one.ensemble, refits[name], runner)
                one = Fitted.of(one.ensemble, name)
            chosen.append(one._replace(part=replace(one.part, share=share)))
    if len(chosen) > 1 and any(isinstance(one, Checkpoint) for one in runner.callbacks):
        notes = [
            *notes,
            "ModelCheckpoint saved only the blend's first ensemble. To save all, set model.blend=false.",
        ]
    # With many rows, fitting a few shares flatters nothing.
    validation = blended_validation(usable, rows, relative) if rows.groups.max() < _MANY_ROWS else None
    record = assemble(chosen, notes=notes, relative=relative, validation=validation)
    trials = [_trial(one, errors.get(one.part.name, np.inf), found.get(one.part.name, 0.0)) for one in tried]
    trials.sort(key=lambda trial: (-(trial.share or 0), trial.error))
    verdict = (
        f"The blend's shares were fitted to the validation errors. Its own is {record.validation_error:.4g}."
    )
    kind = "auto" if settings.solver.name == "auto" else "blend"
    return replace(record, search=Search(kind, rows.measure, trials, verdict))


def _is_judged(one: Fitted) -> bool:
    """A member that diverged leaves its fold without values."""
    return one.ensemble is None or len(one.ensemble.healthy) == one.ensemble.network.members


def _networks(
    rows: TrainingData, settings: FitSettings, runner: Runner
) -> tuple[list[Fitted], dict[str, float]]:
    """Each recipe that is not too large, as far as time allows; and its ``refit``."""
    tried, refits = list[Fitted](), {}
    for recipe in _recipes(rows, settings, tried):
        if tried and runner.halts():
            break
        own = recoded(rows, recipe.coding, settings) if recipe.coding else rows
        try:
            ensemble = Ensemble(own, recipe.settings, validates=True)
        except TooLargeError:
            if not tried:
                raise
            continue
        runner.run(ensemble, recipe.name if tried else MAIN, pruning(recipe.settings))
        tried.append(Fitted.of(ensemble, recipe.name)._replace(discount=recipe.discount))
        refits[recipe.name] = recipe.refit
    return tried, refits


def _recipes(rows: TrainingData, settings: FitSettings, tried: list[Fitted]) -> Iterator[Recipe]:
    """Later ones may depend on what has been ``tried`` by then."""
    if is_shaped(rows, settings):
        yield from usual_recipes(rows, settings, tried)
    if settings.solver.name == "auto":
        yield from further_recipes(rows, settings, tried)


def _polynomials(rows: TrainingData, settings: FitSettings) -> Iterator[Fitted]:
    if min(rows.x.shape) > MOST_LINEAR:
        return
    scales = [False, True] if log_targets(rows, settings) else [False]
    for place, log in enumerate([True] if settings.model.log is True else scales):
        features = rows.x.shape[1]
        for quadratic in [False, True] if place == 0 and features <= MOST_QUADRATIC else [False]:
            shape = Shape(log=log, margin=_QUADRATIC_MARGIN if quadratic else _LINEAR_MARGIN)
            own = recoded(rows, Coding(shape, log), settings)
            name = "log-" * log + ("quadratic" if quadratic else "linear")
            yield polynomial(own, name, stepwise=False, quadratic=quadratic)
            if features > (1 if quadratic else 2):
                yield polynomial(own, f"stepwise {name}", stepwise=True, quadratic=quadratic)


def _trial(one: Fitted, error: float, share: float) -> Trial:
    outcome = "chosen" if share else "beaten" if _is_judged(one) else "diverged"
    if one.ensemble:
        return Trial.of(one.part.name, list(one.ensemble.network.sizes), error, outcome, share)
    weights = sum(int(np.count_nonzero(array)) for layer in one.part.members[0] for array in layer)
    return Trial(one.part.name, [], weights, error, outcome, share > 0, share)
