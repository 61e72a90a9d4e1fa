"""One fit, from training rows to a model. The command and the estimators both call this."""

from dataclasses import replace

import torch

from bptorch.blend.assembly import Fitted, assemble, finished
from bptorch.blend.recipes import for_forecast, is_shaped
from bptorch.blend.training import blend
from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import needs_folds
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.stages import prune, train
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.fitting.distil import distil, teacher_settings
from bptorch.fitting.selection import select_inputs
from bptorch.fitting.sizes import search_size
from bptorch.fitting.warm_start import warm_start
from bptorch.settings import FitSettings
from bptorch.solvers.registry import unused_settings
from bptorch.training.process_state import one_numpy_thread
from bptorch.training.runner import Runner


def fit(
    dataset: Dataset, settings: FitSettings, *, select: bool = False, runner: Runner | None = None
) -> FitRecord:
    """Learn the dataset's training rows. ``select`` turns input selection on."""
    runner, notes = runner or Runner(), unused_settings(settings)
    distils, budget = settings.model.combine == "distil", settings.stop.time_budget
    runner.begin(budget and budget / (1 + distils))
    try:
        with one_numpy_thread():  # its matrices are small, and its idle threads would slow the solvers'
            rows = TrainingData.of(dataset, settings)
            record = _train(rows, teacher_settings(settings) if distils else settings, select, runner, notes)
            if distils:
                runner.begin(budget and budget / 2)
                record = distil(record, rows, settings, runner)
            record = finished(record, rows.dataset)
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Lower model.members, model.hidden or solver.batch_size, "
            "or set trainer.accelerator=cpu."
        ) from error
    if runner.cut_short:  # the fit says so, even if the ensemble that it keeps had finished
        record = record.stopped_by(runner.cut_short.name.lower())
    return record


def _train(
    rows: TrainingData, settings: FitSettings, select: bool, runner: Runner, notes: list[str]
) -> FitRecord:
    if start := rows.dataset.start:
        if select:
            raise InputError("A saved model keeps its inputs, so data.select_inputs cannot go with it.")
        return warm_start(start, rows, settings, runner, notes)
    auto, sizes = settings.solver.name == "auto", settings.model.hidden == "search"
    if (auto or sizes) and not rows.can_validate:
        notes.append("There are too few rows to compare candidates, so the usual network was trained.")
        auto = sizes = False
    plain = (
        replace(settings, solver=replace(settings.solver, name="bp"))
        if settings.solver.name == "auto"
        else settings
    )

    chosen, search = None, None
    if select:
        dataset, chosen = select_inputs(rows, plain, runner, notes)
        if chosen and runner.halts():
            return assemble([Fitted.of(chosen)], None, notes)
        rows = TrainingData.of(dataset, settings)
    if auto or is_shaped(rows, settings):
        return blend(rows, settings, runner, notes)
    if sizes:
        chosen, search = search_size(rows, settings, runner)
    elif not (chosen and needs_folds(rows, settings)):
        return assemble([Fitted.of(train(rows, for_forecast(rows, plain), runner))], None, notes)
    prune(chosen, runner)
    return assemble([Fitted.of(chosen)], search, notes)
