"""``model.combine=distil``: one small plain network, the student, that learns a blend's answers."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bptorch.blend.assembly import Fitted, assemble
from bptorch.blend.calibration import calibrated
from bptorch.blend.features import Coding, recoded
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.training_data import TrainingData
from bptorch.model.core import SMALLEST_SCORE, Model
from bptorch.model.inputs import NumberInput, encode_rows
from bptorch.model.operations import FUNCTIONS
from bptorch.model.shaping import Shape, has_ramps
from bptorch.nn.sizing import hidden_sizes, weight_count
from bptorch.settings import FitSettings, PruneSettings, SolverSettings, StopSettings
from bptorch.solvers.levenberg.solver import WEIGHTS
from bptorch.training.callbacks.pruning import Pruning
from bptorch.training.runner import Runner

_MADE_UP, _MOST_REAL = 1_500, 6_000  # rows that the student learns; a small table's own count as many
_NEIGHBOURS, _NOISE, _HELD_OUT = 8, 0.05, 4  # of the made-up rows, one in so many is for validation
_PASSED_ROWS = 1_500_000  # in back-propagation, from which Levenberg-Marquardt goes on
_LM_EPOCHS, _LM_PATIENCE, _LM_WORK = (20, 150), 20, 3e10


def teacher_settings(settings: FitSettings) -> FitSettings:
    """A size that the user gives is the student's."""
    return replace(settings, model=replace(settings.model, combine="average", hidden="auto"))


def distil(taught: FitRecord, rows: TrainingData, settings: FitSettings, runner: Runner) -> FitRecord:
    """From the teacher's record to the student's."""
    teacher, rng = taught.model, np.random.default_rng([settings.seed, 7])
    if teacher.input_names != rows.coding.input_names:  # input selection has dropped some
        rows = TrainingData.of(
            replace(rows.dataset, inputs=rows.dataset.inputs[teacher.input_names]), settings
        )
    lessons = _answered(rows, teacher, rng)
    if teacher.relative:  # on the targets' own scale, it would be far off for their small values
        logs = replace(settings, model=replace(settings.model, log=True))
        lessons = recoded(lessons, Coding(Shape(log=True), log=True), logs)
    student = _student(lessons, settings, runner)
    if settings.prune.name != "none" and not runner.halts():
        own = settings.prune
        pruning = Pruning(width=own.width, significance=own.significance, tolerance=own.tolerance)
        if taught.validation is not None:
            values, truth = (teacher.levels(one) for one in (taught.validation, rows.truth))
            spreads = (
                teacher.levels(lessons.truth).std(axis=0).clip(1e-300) if teacher.task == "regression" else 1
            )
            squares = np.ma.masked_invalid(np.square((values - truth) / spreads)).mean(axis=0).sum()
            pruning.slack = (
                own.tolerance * float(squares) / 2
            )  # eq. 4, so this is half the tolerance of an RMSE
        runner.run(student, "student, pruning", [pruning])
    if runner.interrupted:
        return replace(
            taught, notes=[*taught.notes, "Distilling was cut short, so the model is the whole blend."]
        )
    return _judged(assemble([Fitted.of(student)], taught.search, taught.notes), taught, rows, settings, rng)


def _student(lessons: TrainingData, settings: FitSettings, runner: Runner) -> Ensemble:
    """The best of several starts by back-propagation, taken further by Levenberg-Marquardt if it can be."""
    model = replace(
        settings.model, combine="best", ramps=0, log=False, init="normalised", init_scale=1.0, calibrate=False
    )
    solver = SolverSettings(rate=0.02, momentum=0.9, batch_size=8, backend=settings.solver.backend)
    stop = StopSettings(
        max_epochs=min(_PASSED_ROWS // len(lessons.x), settings.stop.max_epochs), patience=None
    )
    starts = []
    for hidden in _shapes(lessons, settings):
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

    weights = start.progress.kept.shape[1]
    epochs = min(
        int(np.clip(_LM_WORK / (lessons.t.size * weights**2), *_LM_EPOCHS)), settings.stop.max_epochs
    )
    own = replace(
        start.settings,
        model=replace(start.settings.model, members=settings.trainer.processes),
        solver=SolverSettings("lm") if weights <= WEIGHTS.most else solver,
        stop=StopSettings(max_epochs=epochs, patience=_LM_PATIENCE, pooled=False),
    )
    student = Ensemble(lessons, own, validates=True)
    flat = start.progress.kept[start.kept].to(student.progress.kept)
    student.continue_from(student.progress.running, flat.expand_as(student.progress.kept))
    runner.run(student, "student")
    return student


def _shapes(rows: TrainingData, settings: FitSettings) -> list[list[int]]:
    """The user's size; or else the widest single layer, and pair of layers, that the weights allow."""
    inputs, outputs, most = rows.x.shape[1], rows.t.shape[1], settings.model.distil_weights
    if settings.model.hidden not in ("auto", "search"):
        return [hidden_sizes(settings.model, inputs, outputs)]
    families = [[width] for width in range(1, 65)], [[width, 2 * width // 3] for width in range(5, 33)]
    fitting = (
        [one for one in family if weight_count([inputs, *one, outputs]) <= most] for family in families
    )
    return [family[-1] for family in fitting if family] or [[1]]


def _near(rows: TrainingData, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A made-up row for each chosen one: part of the way to a neighbour, with a little noise."""
    pool = rng.permutation(len(rows.x))[:_MOST_REAL]
    ranks = rng.integers(min(_NEIGHBOURS, len(pool)), size=len(chosen))
    found = KDTree(rows.x[pool]).query(rows.x[chosen], k=list(range(1, ranks.max() + 2)))[1]
    own, other = rows.numbers[chosen], rows.numbers[pool[found[np.arange(len(chosen)), ranks]]]
    way = rng.uniform(0, 1, (len(chosen), 1))
    made = np.where(rng.uniform(size=own.shape) < way, other, own)
    for i, item in enumerate(rows.coding.inputs):
        if isinstance(item, NumberInput) and has_ramps(item, rows.numbers[:, i]):
            noise = _NOISE * (item.high - item.low) / 4 * rng.standard_normal(len(chosen))
            made[:, i] = (own[:, i] + way[:, 0] * (other[:, i] - own[:, i]) + noise).clip(item.low, item.high)
    return made


def _answered(rows: TrainingData, teacher: Model, rng: np.random.Generator) -> TrainingData:
    """The table's rows and made-up ones, with the teacher's answers as targets."""
    usable = rng.permutation(np.flatnonzero(rows.weights))[:_MOST_REAL]
    real = np.resize(usable, max(len(usable), _MADE_UP))
    numbers = np.vstack([rows.numbers[real], _near(rows, np.resize(usable, _MADE_UP), rng)])
    truth, coding = teacher.values(numbers), rows.coding
    x = encode_rows(coding.parts[0].features, numbers, rows.x.dtype)
    t, places = coding.targets.encode(truth).astype(x.dtype), np.arange(len(x))
    folds = np.where(places < len(real), 1, rng.integers(_HELD_OUT, size=len(x)))
    return TrainingData(rows.dataset, numbers, truth, coding, x, t, folds, places, np.ones(len(x)), [])


def _judged(
    record: FitRecord, taught: FitRecord, rows: TrainingData, settings: FitSettings, rng: np.random.Generator
) -> FitRecord:
    """Its validation values are the teacher's, off by as much as it is off the teacher near each row."""
    teacher, validation = taught.model, None
    model = replace(record.model, relative=teacher.relative, residuals=None)
    if taught.validation is not None:
        some = rng.permutation(len(rows.x))[:_MOST_REAL]
        near, validation = _near(rows, some, rng), np.full(rows.truth.shape, np.nan)
        own, theirs, before = (
            model.levels(one) for one in (model.values(near), teacher.values(near), taught.validation[some])
        )
        validation[some] = before + own - theirs
        validation[:, model.relative] = np.exp(validation[:, model.relative])
        if model.task == "classification":
            validation = FUNCTIONS["normalise"](validation.clip(SMALLEST_SCORE, 1))
        model = calibrated(model, rows, validation, settings.model.calibrate, settings.seed)
    return replace(
        record,
        model=model,
        teacher=teacher,
        method=f"a blend's answers, learnt by back-propagation and then {record.method}",
        updates=record.updates + taught.updates,
        validation=validation,
        validation_error=None if validation is None else rows.error(validation),
    )
