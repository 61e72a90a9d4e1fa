"""``model.combine=distil``: one small plain network that learns a blend's answers."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bptorch.model.fitted import SMALLEST_SCORE, Model
from bptorch.model.inputs import NumberInput, encode_rows
from bptorch.model.operations import FUNCTIONS
from bptorch.model.shaping import has_ramps
from bptorch.nn.sizing import weight_count
from bptorch.record import FitRecord
from bptorch.settings import FitSettings, PruneSettings, SolverSettings, StopSettings
from bptorch.tables.table import counted
from bptorch.training.assembly import Fitted, assemble
from bptorch.training.calibration import calibrated
from bptorch.training.callbacks.pruning import Pruning
from bptorch.training.ensemble import Ensemble
from bptorch.training.runner import Runner
from bptorch.training.training_set import FOLDS, TrainingSet

_ROWS, _MOST_REAL = 3_000, 6_000  # that the student learns: the table's own, and made-up ones to fill up
_NEIGHBOURS, _NOISE = 8, 0.05
_PASSED_ROWS = 1_500_000  # in back-propagation, from which Levenberg-Marquardt goes on
_LM_EPOCHS, _LM_PATIENCE, _LM_WORK = 150, 20, 3e10
_SLACK = 0.5  # of ``prune.tolerance``, as a share of the blend's own error


def teacher_settings(settings: FitSettings) -> FitSettings:
    """A size that the user gives is the student's."""
    return replace(settings, model=replace(settings.model, combine="average", hidden="auto"))


def distil(taught: FitRecord, rows: TrainingSet, settings: FitSettings, runner: Runner) -> FitRecord:
    teacher, rng = taught.model, np.random.default_rng([settings.seed, 7])
    lessons = _answered(rows, teacher, rng)
    model = replace(
        settings.model, combine="best", ramps=0, log=False, init="normalised", init_scale=1.0, calibrate=False
    )
    solver = SolverSettings(rate=0.02, momentum=0.9, batch_size=8, backend=settings.solver.backend)
    stop = StopSettings(max_epochs=_PASSED_ROWS // len(lessons.x), patience=None)
    starts = []
    for hidden in _shapes(rows, settings):
        own = replace(
            settings,
            model=replace(model, hidden=hidden),
            solver=solver,
            stop=stop,
            prune=PruneSettings("none"),
        )
        starts.append(Ensemble(lessons, own, validates=False))
        runner.run(starts[-1], f"student {'-'.join(map(str, hidden))}")
    start = min(
        starts,
        key=lambda one: float(one.objective.train_error(one.network, one.progress.kept)[one.kept].sum()),
    )

    work = len(lessons.x) * lessons.t.shape[1] * start.progress.kept.shape[1] ** 2
    own = replace(
        start.settings,
        model=replace(start.settings.model, members=settings.trainer.processes),
        solver=SolverSettings("lm"),
        stop=StopSettings(
            max_epochs=int(np.clip(_LM_WORK / work, 20, _LM_EPOCHS)), patience=_LM_PATIENCE, pooled=False
        ),
    )
    student = Ensemble(lessons, own, validates=True)
    flat = start.progress.kept[start.kept].to(student.progress.kept)
    student.continue_from(student.progress.running, flat.expand_as(student.progress.kept))
    runner.run(student, "student")
    if settings.prune.name != "none" and not runner.halts():
        pruning = Pruning(
            "both",
            width=settings.prune.width,
            significance=settings.prune.significance,
            tolerance=settings.prune.tolerance,
        )
        if taught.validation is not None:
            misses = rows.coding.targets.encode(taught.validation) - rows.coding.targets.encode(rows.truth)
            pruning.slack = (
                _SLACK * settings.prune.tolerance * float(np.nansum(np.nanmean(np.square(misses), axis=0)))
            )
        runner.run(student, "student, pruning", [pruning])
    if runner.halts():
        return replace(
            taught, notes=[*taught.notes, "Distilling was cut short, so the model is the whole blend."]
        )
    record = assemble([Fitted.of(student)], taught.search, taught.notes)
    return _judged(record, taught, rows, settings, rng)


def _shapes(rows: TrainingSet, settings: FitSettings) -> list[list[int]]:
    """The user's size; or else the widest single layer, and pair of layers, that the weights allow."""
    if settings.model.hidden not in ("auto", "search"):
        return [rows.layer_sizes(replace(settings, solver=SolverSettings()))[1:-1]]
    inputs, outputs, most = rows.x.shape[1], rows.t.shape[1], settings.model.distil_weights
    families = [[width] for width in range(1, 65)], [[width, (2 * width) // 3] for width in range(5, 33)]
    fitting = (
        [one for one in family if weight_count([inputs, *one, outputs]) <= most] for family in families
    )
    return [family[-1] for family in fitting if family] or [[1]]


def _near(rows: TrainingSet, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A made-up row for each chosen one: part of the way to a neighbour, with a little noise."""
    pool = rng.permutation(len(rows.x))[:_MOST_REAL]
    ranks = rng.integers(min(_NEIGHBOURS, len(pool)), size=len(chosen))
    found = KDTree(rows.x[pool]).query(rows.x[chosen], k=list(range(1, ranks.max() + 2)))[1]
    own, other = rows.numbers[chosen], rows.numbers[pool[found[np.arange(len(chosen)), ranks]]]
    way = rng.uniform(0, 1, (len(chosen), 1))
    made = np.where(rng.uniform(size=own.shape) < way, other, own)
    for i, item in enumerate(rows.coding.inputs):
        if isinstance(item, NumberInput) and has_ramps(item, rows.numbers[:, i]):
            between = own[:, i] + way[:, 0] * (other[:, i] - own[:, i])
            noise = _NOISE * np.nanstd(rows.numbers[:, i]) * rng.standard_normal(len(chosen))
            made[:, i] = (between + noise).clip(item.low, item.high)
    return made


def _answered(rows: TrainingSet, teacher: Model, rng: np.random.Generator) -> TrainingSet:
    """The table's rows and made-up ones, with the teacher's answers as their targets."""
    usable = rng.permutation(np.flatnonzero(rows.weights))[:_MOST_REAL]
    real = np.resize(usable, max(len(usable), _ROWS // 2))
    numbers = np.vstack([rows.numbers[real], _near(rows, np.resize(usable, _ROWS // 2), rng)])
    truth, coding = teacher.values(numbers), replace(rows.coding, trend=None)
    x = encode_rows(coding.parts[0].features, numbers, rows.x.dtype)
    trend = 0 if teacher.trend is None else teacher.trend.outputs("linear", x)
    t, places = coding.targets.encode(truth - trend).astype(x.dtype), np.arange(len(x))
    folds = np.where(places < len(real), 1, places % (FOLDS // 2))  # only made-up rows are held out
    return TrainingSet(rows.dataset, numbers, truth - trend, coding, x, t, folds, places, np.ones(len(x)), [])


def _judged(
    record: FitRecord, taught: FitRecord, rows: TrainingSet, settings: FitSettings, rng: np.random.Generator
) -> FitRecord:
    """The student has no folds. Its validation values are the blend's, off by as much as it is nearby."""
    model, teacher, validation = replace(record.model, trend=taught.model.trend), taught.model, None
    if taught.validation is not None:
        some = rng.permutation(len(rows.x))[:_MOST_REAL]
        near, gaps = _near(rows, some, rng), np.full(rows.truth.shape, np.nan)
        gaps[some] = model.values(near) - teacher.values(near)
        validation = taught.validation + gaps
        if model.task == "classification":
            validation = FUNCTIONS["normalise"](validation.clip(SMALLEST_SCORE, 1))
        model = calibrated(model, rows, validation, settings.model.calibrate, settings.seed)
    return replace(
        record,
        model=model,
        teacher=teacher,
        method=f"{record.method}; distilled from {counted(len(teacher.members), 'network')}",
        updates=record.updates + taught.updates,
        validation=validation,
        validation_error=None if validation is None else rows.error(validation),
    )
