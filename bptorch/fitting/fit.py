"""One fit, from training rows to a model. A run's jobs and the estimators all call this."""

from functools import partial

import torch

from bptorch.blend.assembly import assemble_one
from bptorch.blend.training import train_blend
from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.fitting.distil import distil
from bptorch.fitting.forecast import fit_forecast
from bptorch.fitting.interface import Fit
from bptorch.fitting.plan import FitPlan, Method, plan_fit
from bptorch.fitting.selection import select_inputs
from bptorch.fitting.sizes import search_size
from bptorch.fitting.warm_start import warm_start
from bptorch.model.core import CoreModel
from bptorch.settings import FitSettings
from bptorch.solvers.registry import unused_settings
from bptorch.solvers.torch_threads import one_numpy_thread


def fit(
    dataset: Dataset,
    settings: FitSettings,
    context: Context | None = None,
    *,
    select: bool = False,
    start: CoreModel | None = None,
) -> FitRecord:
    """Train on the dataset's training rows.

    Args:
        dataset: The rows. A dataset with a ``series`` gives a forecast.
        settings: The user's settings.
        context: How the ensembles are trained. By default, there is no Trainer and no checkpoint.
        select: Whether inputs that others explain may be dropped.
        start: The model of a warm start.
    """
    if start and select:
        raise InputError(
            "selection_with_start",
            "A saved model keeps its inputs, so data.select_inputs cannot go with it.",
            overrides=[{"data.select_inputs": False}],
        )
    method: Fit = partial(warm_start, start) if start else _fit_selected if select else _fit_rows
    if settings.model.combine == "distil":
        method = partial(distil, method)
    if dataset.series:
        method = partial(fit_forecast, method)
    context = (context or Context()).timed(settings.stop.time_budget)
    try:
        with one_numpy_thread():  # NumPy's matrices are small, and its idle threads would slow the solvers
            record = method(dataset, settings, context)
    except torch.OutOfMemoryError as error:
        raise InputError(
            "gpu_out_of_memory",
            "The GPU ran out of memory. Lower model.members, model.hidden or solver.batch_size, or set "
            "trainer.accelerator=cpu.",
            overrides=[{"trainer.accelerator": "cpu"}],
        ) from error
    if reason := context.cut_short:  # recorded even if the ensemble that is kept had finished
        record = record.stopped_by(reason.name.lower())
    elif not record.last.epochs:
        raise InputError(
            "stopped_before_training",
            "A callback stopped training before the first epoch, so there is no model.",
        )
    return record.with_notes(unused_settings(settings))


def _fit_rows(dataset: Dataset, settings: FitSettings, context: Context) -> FitRecord:
    data = TrainingData.of(dataset, settings)
    return _carry_out(plan_fit(data, settings), data, settings, context)


def _carry_out(plan: FitPlan, data: TrainingData, settings: FitSettings, context: Context) -> FitRecord:
    if plan.method is Method.BLEND:
        record = train_blend(data, settings, context, plan.candidates, plan.polynomials)
    elif plan.method is Method.SIZE_SEARCH:
        record = search_size(data, settings, context, plan.candidates)
    else:
        context.train(ensemble := plan.candidates[0].ensemble(data))
        record = assemble_one(ensemble, settings, context)
    return record.with_notes(plan.notes)


def _fit_selected(dataset: Dataset, settings: FitSettings, context: Context) -> FitRecord:
    """Select inputs, then fit. The best ensemble of the selection is reused if the plan allows."""
    dataset, winner, notes = select_inputs(TrainingData.of(dataset, settings), settings, context)
    data = TrainingData.of(dataset, settings)
    plan = plan_fit(data, settings)
    if winner and (context.halts() or (plan.method is Method.PLAIN and plan.candidates[0].recipe.validates)):
        context.prune(winner)
        return assemble_one(winner, settings, context).with_notes(notes)
    return _carry_out(plan, data, settings, context).with_notes(notes)
