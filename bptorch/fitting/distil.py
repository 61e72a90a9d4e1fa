"""``model.combine=distil``: knowledge distillation of a blend (the teacher) into one small network."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bptorch.blend.assembly import assemble_one
from bptorch.blend.calibration import calibrated
from bptorch.blend.candidates import Candidate
from bptorch.blend.features import Coding, FeatureMap
from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.recipe import Choices
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.training_data import TrainingData
from bptorch.fitting.interface import Fit
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.graph import Steps
from bptorch.model.inputs import NumberInput, encode_rows
from bptorch.model.predictor import as_probabilities
from bptorch.model.shaping import Shape, has_ramps
from bptorch.model.targets import NO_BOUND
from bptorch.model.uncertainty import Uncertainty
from bptorch.nn.sizing import hidden_sizes, weight_count
from bptorch.settings import FitSettings, ModelSettings, SolverSettings, StopSettings
from bptorch.solvers.levenberg.solver import WEIGHTS

_SYNTHETIC = 1_500  # rows; the real rows of a small table are repeated up to the same number
_MOST_REAL = 6_000  # rows of the table that the student trains on
_NEIGHBOURS = 8
_NOISE = 0.05
_HELD_OUT = 4  # one in this many synthetic rows is for validation
_PASSED_ROWS = 1_500_000  # rows times epochs of back-propagation, before Levenberg-Marquardt continues
_STUDENT_STAGES = 4
_LM_EPOCHS = (20, 150)
_LM_PATIENCE = 20
_LM_WORK = 3e10


def distil(fit_teacher: Fit, dataset: Dataset, settings: FitSettings, context: Context) -> FitRecord:
    """Fit the teacher in half of any time budget, and then the student.

    A size in ``model.hidden`` applies to the student.
    """
    budget = settings.stop.time_budget
    blend = replace(settings, model=replace(settings.model, combine="average", hidden="auto"))
    teacher_fit = fit_teacher(dataset, blend, context.timed(budget and budget / 2))
    context.meter.expect(_STUDENT_STAGES)
    teacher = teacher_fit.model
    rng = np.random.default_rng([settings.seed, 7])
    selected = replace(dataset, inputs=dataset.inputs[teacher.input_names])
    data = TrainingData.of(selected, settings, teacher.schema)
    answers = _teacher_labelled(data, teacher, rng)
    if teacher.uncertainty.relative:  # without a log scale, the student would be far off for small values
        logs = replace(settings, model=replace(settings.model, log=True))
        answers = FeatureMap.fit(answers, Coding(Shape(log=True), log=True), logs).recoded(answers)
    student = _student(answers, settings, context)
    context.prune(
        student, "student, pruning", settings.prune.tolerance * _teacher_error(teacher_fit, data, answers)
    )
    if context.cancellation.requested:
        note = Message("distilling_cut_short", "Distilling was cut short, so the model is the whole blend.")
        return teacher_fit.with_notes([note])
    record = assemble_one(student, replace(settings, model=replace(settings.model, calibrate=False)))
    return _with_validation(record, teacher_fit, data, settings, rng)


def _teacher_error(teacher_fit: FitRecord, data: TrainingData, answers: TrainingData) -> float:
    """The teacher's validation error (eq. 4), on the student's scale.

    The student's own error measures only its distance from the teacher.
    """
    if teacher_fit.validation is None:
        return 0.0
    levels = teacher_fit.model.uncertainty.levels
    scales = 1 if data.classifies else levels(answers.truth).std(axis=0).clip(1e-300)
    errors = (levels(teacher_fit.validation) - levels(data.truth)) / scales
    return float(np.ma.masked_invalid(np.square(errors)).mean(axis=0).sum()) / 2


def _student(answers: TrainingData, settings: FitSettings, context: Context) -> Ensemble:
    """The best of several back-propagation starts, continued by Levenberg-Marquardt if small enough."""
    model = ModelSettings(
        activation=settings.model.activation,
        members=settings.model.members,
        combine="best",
        init="normalised",
    )
    solver = SolverSettings(rate=0.02, momentum=0.9, batch_size=8, backend=settings.solver.backend)
    stop = StopSettings(
        max_epochs=min(_PASSED_ROWS // len(answers.x), settings.stop.max_epochs), patience=None
    )
    first = replace(settings, model=model, solver=solver, stop=stop)
    starts = []
    for hidden in _shapes(answers, settings):
        name = f"student {'-'.join(map(str, hidden))}"
        choices = Choices(hidden=hidden, validates=False)
        starts.append(Candidate.of(answers, first, name, choices).ensemble(answers))
        context.train(starts[-1], prunes=False)
    start = min(starts, key=_training_error)

    weights = start.progress.kept.shape[1]
    epochs = min(
        int(np.clip(_LM_WORK / (answers.t.size * weights**2), *_LM_EPOCHS)), settings.stop.max_epochs
    )
    second = replace(
        first,
        solver=SolverSettings("lm") if weights <= WEIGHTS.most else solver,
        stop=StopSettings(max_epochs=epochs, patience=_LM_PATIENCE, pooled=False),
    )
    choices = Choices(hidden=start.recipe.sizes[1:-1], members=settings.trainer.processes, validates=True)
    student = Candidate.of(answers, second, "student", choices).ensemble(answers)
    flat = start.progress.kept[start.kept].to(student.progress.kept)
    student.continue_from(student.progress.running, flat.expand_as(student.progress.kept))
    context.train(student, prunes=False)
    return student


def _training_error(ensemble: Ensemble) -> float:
    return float(
        ensemble.objective.train_error(ensemble.network, ensemble.progress.kept)[ensemble.kept].sum()
    )


def _shapes(data: TrainingData, settings: FitSettings) -> list[list[int]]:
    """The user's size, or else the widest networks of one and of two layers within the weight limit."""
    inputs = data.x.shape[1]
    outputs = data.t.shape[1]
    most = settings.model.distil_weights
    if settings.model.hidden not in ("auto", "search"):
        return [hidden_sizes(settings.model, inputs, outputs)]
    families = [[width] for width in range(1, 65)], [[width, 2 * width // 3] for width in range(5, 33)]
    fitting = (
        [hidden for hidden in family if weight_count([inputs, *hidden, outputs]) <= most]
        for family in families
    )
    return [family[-1] for family in fitting if family] or [[1]]


def _synthetic_rows(data: TrainingData, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A synthetic row for each chosen row, by interpolation towards a neighbour, with a little noise."""
    pool = rng.permutation(len(data.x))[:_MOST_REAL]
    ranks = rng.integers(min(_NEIGHBOURS, len(pool)), size=len(chosen))
    found = KDTree(data.x[pool]).query(data.x[chosen], k=list(range(1, ranks.max() + 2)))[1]
    start = data.numbers[chosen]
    other = data.numbers[pool[found[np.arange(len(chosen)), ranks]]]
    fraction = rng.uniform(0, 1, (len(chosen), 1))
    synthetic = np.where(rng.uniform(size=start.shape) < fraction, other, start)
    for i, item in enumerate(data.schema.inputs):
        if isinstance(item, NumberInput) and has_ramps(item, data.numbers[:, i]):
            noise = _NOISE * (item.high - item.low) / 4 * rng.standard_normal(len(chosen))
            synthetic[:, i] = (start[:, i] + fraction[:, 0] * (other[:, i] - start[:, i]) + noise).clip(
                item.low, item.high
            )
    return synthetic


def _teacher_labelled(data: TrainingData, teacher: Model, rng: np.random.Generator) -> TrainingData:
    """The table's rows and synthetic rows, with the teacher's predictions as targets."""
    usable = rng.permutation(np.flatnonzero(data.weights))[:_MOST_REAL]
    real = np.resize(usable, max(len(usable), _SYNTHETIC))
    numbers = np.vstack([data.numbers[real], _synthetic_rows(data, np.resize(usable, _SYNTHETIC), rng)])
    truth = teacher.values(numbers)
    x = encode_rows(data.part.features, numbers, data.x.dtype)
    places = np.arange(len(x))
    return replace(
        data,
        dataset=replace(data.dataset, relation=None),
        part=replace(data.part, results=_kept_positive(data)),
        numbers=numbers,
        truth=truth,
        x=x,
        t=data.schema.targets.encode(truth).astype(x.dtype),
        folds=np.where(places < len(real), 1, rng.integers(_HELD_OUT, size=len(x))),
        groups=places,
        weights=np.ones(len(x)),
        seen_count=0,
    )


def _kept_positive(data: TrainingData) -> list[Steps]:
    """The steps from the student's outputs to its values. A positive target keeps half its lowest value."""
    ranges = data.schema.targets.measured or [[0.0, 0.0]] * len(data.part.results)
    return [
        [*steps, ("clip", low / 2, NO_BOUND)] if low > 0 else steps
        for steps, (low, _) in zip(data.part.results, ranges, strict=True)
    ]


def _with_validation(
    record: FitRecord,
    teacher_fit: FitRecord,
    data: TrainingData,
    settings: FitSettings,
    rng: np.random.Generator,
) -> FitRecord:
    """Add the student's validation values and intervals to its record.

    A row's validation value is the teacher's, plus the difference between student and teacher at a nearby
    synthetic row.
    """
    teacher = teacher_fit.model
    validation = None
    uncertainty = Uncertainty(relative=teacher.uncertainty.relative)
    model = replace(record.model, uncertainty=uncertainty, domain=teacher.domain)
    if teacher_fit.validation is not None:
        rows = rng.permutation(len(data.x))[:_MOST_REAL]
        near = _synthetic_rows(data, rows, rng)
        offsets = uncertainty.levels(model.values(near)) - uncertainty.levels(teacher.values(near))

        def of_student(values: np.ndarray) -> np.ndarray:
            shifted = np.full(data.truth.shape, np.nan)
            shifted[rows] = uncertainty.levels(values[rows]) + offsets
            logs = list(uncertainty.relative)
            shifted[:, logs] = np.exp(shifted[:, logs])
            return as_probabilities(shifted) if data.classifies else shifted

        validation = of_student(teacher_fit.validation)
        held_out = validation if teacher_fit.new_groups is None else of_student(teacher_fit.new_groups)
        without_clusters = replace(model, domain=model.domain._replace(clusters=None))
        model = calibrated(without_clusters, data, held_out, settings.model.calibrate, settings.seed)
    return replace(
        record,
        model=model,
        teacher=teacher,
        method=f"distillation of a blend, by back-propagation and then {record.method}",
        updates=record.updates + teacher_fit.updates,
        validation=validation,
        validation_error=None if validation is None else data.error(validation),
        search=teacher_fit.search,
        unseen_rows=teacher_fit.unseen_rows,
        notes=teacher_fit.notes,
    ).with_notes(record.notes)
