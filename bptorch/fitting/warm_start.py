"""``solver.start=RUN``: a warm start. Each saved part keeps its features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bptorch.blend.assembly import assemble
from bptorch.blend.candidates import TrainedPart
from bptorch.blend.features import ENERGY
from bptorch.blend.polynomials import fit_polynomial
from bptorch.blend.recipes import Design, backprop_choices
from bptorch.blend.stacking import stacking_weights
from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import MAIN, Ensemble
from bptorch.ensembles.recipe import Choices, resolve
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError, TooLargeError
from bptorch.fitting.rehearsal import with_rehearsal
from bptorch.messages import Message
from bptorch.model.constraints import LinearConstraints
from bptorch.model.core import CoreModel
from bptorch.model.domain import Domain
from bptorch.model.graph import Steps
from bptorch.model.inputs import encode_rows
from bptorch.model.part import Layer, Part
from bptorch.sampling import sample
from bptorch.settings import FitSettings, ModelSettings, StopSettings

_ROWS_TO_CALIBRATE = 30  # new rows; with fewer, the saved model's intervals are the better estimate
# The length of training when there are no validation rows for early stopping.
_BRIEF = 0.3  # for back-propagation, as a fraction of the usual epochs
_BRIEF_LM = 10  # epochs of Levenberg-Marquardt
_PENALTY = 0.02  # the lasso penalty and the weight decay of a blend's networks
_FIXED = ("hidden", "activation", "output", "members", "depth", "ramps", "log", "init", "scale")
_DOMAIN_ROWS = 5_000  # the most rows that are used to widen the applicability domain


def warm_start(start: CoreModel, dataset: Dataset, settings: FitSettings, context: Context) -> FitRecord:
    """The dataset has the model's columns in its order, as ``for_warm_start`` makes sure."""
    if settings.solver.name not in ("bp", "lm"):
        raise InputError(
            "start_for_other_solver",
            "A warm start takes solver=bp or solver=lm, not solver={solver}.",
            solver=settings.solver.name,
            overrides=[{"solver": "bp"}, {"solver": "lm"}],
        )
    start = start.renamed(list(dataset.inputs), list(dataset.targets))
    data = TrainingData.of(dataset, settings, start.schema)
    has_new_rows = len(data.x) - data.seen_count >= _ROWS_TO_CALIBRATE and not dataset.cuts_relation
    calibrates = settings.model.calibrate and has_new_rows
    parts = list(_of_one_depth(list(map(_of_one_function, start.parts))))
    context.meter.expect(sum(bool(part.networks) for part in parts))
    rehearsed = with_rehearsal(data, start, settings.seed)
    trained: list[TrainedPart] = []
    for number, part in enumerate(parts, start=1):
        recoded, members = _recoded(rehearsed, part)
        if part.networks:
            ensemble = _ensemble(recoded, part, members, settings, f"part {number}" if trained else MAIN)
            context.train(ensemble)
            trained.append(TrainedPart.of(ensemble, calibrates, part.name))
        else:
            result = fit_polynomial(recoded, part.name, False, part.activation == "square", part.members[0])
            trained.append(result if trained[0].validation is not None else result._replace(validation=None))

    if rehearsed is not data:
        trained = _restacked(trained, rehearsed, len(data.x), list(start.uncertainty.relative))
    record = assemble(
        trained,
        replace(settings, model=replace(settings.model, calibrate=calibrates)),
        relative=start.uncertainty.relative,
        domain=_widened_domain(start, data),
        data=data,
    )
    if not has_new_rows and start.uncertainty.residuals is not None:
        record = replace(record, model=replace(record.model, uncertainty=start.uncertainty))
    record = replace(record, method=f"{record.method}, as a warm start from a saved model")
    return record.with_notes(_notes(start, data, settings))


def _restacked(
    trained: list[TrainedPart], rehearsed: TrainingData, rows: int, relative: list[int]
) -> list[TrainedPart]:
    """The parts with new stacking weights, since a polynomial may not fit both the old and the new range.

    Their out-of-fold values are cut to the table's own ``rows``.
    """
    if not all(result.part.members for result in trained):
        return trained  # every network of a part diverged, which ``assemble`` reports
    judged = []
    for result in trained:
        values = result.part.values(encode_rows(result.part.features, rehearsed.numbers))
        held_out = values if result.validation is None else result.validation
        judged.append(result._replace(validation=np.where(np.isnan(held_out), values, held_out)))
    return [
        result._replace(
            part=replace(result.part, share=weight),
            validation=None if result.validation is None else result.validation[:rows],
        )
        for result, weight in zip(trained, stacking_weights(judged, rehearsed, relative), strict=True)
        if weight
    ]


def _widened_domain(start: CoreModel, data: TrainingData) -> Domain:
    """The applicability domain of the saved model, widened to cover the new rows."""
    clusters, constraints, seen = start.domain
    inputs = data.schema.inputs
    numbers = data.weighted_numbers
    if clusters:
        clusters = clusters.widened(encode_rows(data.schema.features, sample(numbers, _DOMAIN_ROWS)))
    if constraints:
        constraints = constraints.widened(start.inputs, inputs, numbers)
    # If the saved model has no record of its rows, none is started: its earlier rows would look new.
    return Domain(
        clusters,
        constraints or LinearConstraints.fit(inputs, numbers),
        seen and seen.with_rows(inputs, data.cells),
    )


def _of_one_function(part: Part) -> Part:
    """Convert an imported network to one with tanh in every hidden layer and the same outputs."""
    if others := set(part.functions) - {"tanh", "sigmoid", "linear"}:
        raise InputError(
            "start_has_other_nodes",
            "bptorch trains tanh and sigmoid nodes, and this network has {others}.",
            others=list(others),
        )
    if not part.functions:
        return part
    layers = [part.members[0][0]]
    for function, layer in zip(part.functions, part.members[0][1:], strict=True):
        below = layers.pop()
        if function == "linear":
            layers.append(layer.after(below.weight.T, below.bias))
        elif function == "sigmoid":  # which is (1 + tanh(x / 2)) / 2
            halves = np.full(len(below.bias), 0.5)
            layers += [Layer(below.weight / 2, below.bias / 2), layer.after(halves, halves)]
        else:
            layers += [below, layer]
    return replace(part, members=[layers], functions=[])


def _of_one_depth(parts: list[Part]) -> Iterator[Part]:
    """Split parts by depth, since an ensemble's members must have the same depth.

    A model of format 1 that was trained with ``solver=auto`` may mix depths in one part.
    """
    for part in parts:
        for depth in dict.fromkeys(map(len, part.members)):
            members = [member for member in part.members if len(member) == depth]
            yield replace(part, members=members, share=part.share * len(members) / len(part.members))


def _recoded(data: TrainingData, part: Part) -> tuple[TrainingData, list[list[Layer]]]:
    """The rows in the part's features, and the part's members.

    For networks, the features are centred and scaled down, and the members are adjusted to match.
    """
    x = encode_rows(part.features, data.numbers, data.x.dtype)
    t, results = zip(*map(_outputs, data.truth.T, part.results), strict=True)
    data = replace(
        data, x=x, t=np.column_stack(t).astype(x.dtype), part=replace(part, members=[], results=list(results))
    )
    if not part.networks:
        return data, part.members
    centres = x.mean(axis=0, dtype=float)
    stds = x.std(axis=0, dtype=float)
    gains = 1 / stds.clip(1) / np.sqrt(max(np.square(stds.clip(max=1)).sum() / ENERGY, 1))
    x -= centres
    x *= gains
    return replace(data, centres=centres, gains=gains), part.after(1 / gains, centres).members


@np.errstate(all="ignore")
def _outputs(values: np.ndarray, steps: Steps) -> tuple[np.ndarray, Steps]:
    """Invert ``steps`` on these values. Also returns the steps, with their limits widened to fit."""
    widened: Steps = []
    for kind, *constants in reversed(steps):
        if kind == "exp":
            values = np.where(values > 0, np.log(values), np.nan)
        elif kind == "rescale":
            values = (values - constants[1]) / constants[0]
        else:
            constants = [
                float(np.fmin.reduce(values, initial=constants[0])),
                float(np.fmax.reduce(values, initial=constants[1])),
            ]
        widened.insert(0, (kind, *constants))
    return values, widened


def _ensemble(
    data: TrainingData, part: Part, members: list[list[Layer]], settings: FitSettings, name: str
) -> Ensemble:
    """An ensemble as wide as the widest member. The spare nodes of narrower members are masked."""
    hidden = np.max([[len(layer.bias) for layer in member[:-1]] for member in members], axis=0).tolist()
    if not hidden:
        raise InputError(
            "start_without_hidden_layer", "The model of the warm start has no hidden layer. Train a new one."
        )
    settings = replace(
        settings, model=ModelSettings(hidden, activation=part.activation, members=len(members))
    )
    choices = Choices()
    brief_epochs = _BRIEF_LM
    if settings.solver.name == "bp":
        penalty = _PENALTY if part.name else 0.0
        choices = backprop_choices(data, settings, Design(part.name, None, hidden, penalty, penalty))
        brief_epochs = max(min(round(_BRIEF * (choices.max_epochs or 0)), 2 * len(data.x)), 1)
    choices = replace(choices, validates=None, pruning="none" if settings.prune.name == "auto" else None)
    stop = settings.stop
    if stop.max_epochs != StopSettings.max_epochs or stop.sse is not None or stop.mse is not None:
        choices = replace(choices, max_epochs=None)
    elif not data.can_validate:
        settings = replace(settings, stop=replace(stop, patience=None))
        choices = replace(choices, max_epochs=brief_epochs)
    try:
        ensemble = Ensemble(data, resolve(data, settings, choices, data.x.shape[1]), name)
    except TooLargeError as error:
        raise InputError(
            "start_too_large",
            "The saved model is too large for solver={solver}. Use solver=bp.",
            solver=settings.solver.name,
            overrides=[{"solver": "bp"}],
        ) from error
    for index, layers in enumerate(members):
        for mask, layer in zip(ensemble.network.masks, layers, strict=False):
            mask[index, len(layer.bias) :] = 0
        ensemble.network.put_member(index, layers)
    ensemble.continue_from(ensemble.progress.running, ensemble.network.flatten())
    return ensemble


def _notes(start: CoreModel, data: TrainingData, settings: FitSettings) -> Iterator[Message]:
    if keys := [
        f"model.{key}" for key in _FIXED if getattr(settings.model, key) != getattr(ModelSettings, key)
    ]:
        yield Message(
            "start_keeps_networks",
            "The saved model keeps its networks, so these are not used: {keys}.",
            keys=list(keys),
        )
    if not data.can_validate:
        yield Message(
            "no_early_stopping",
            "With {new_rows:#new row}, none was held out for early stopping.",
            new_rows=len(data.x) - data.seen_count,
        )
    cells = data.cells
    unusable = [
        item.name
        for item, values in zip(start.inputs, data.numbers.T, strict=True)
        if (item.categories and item.unfamiliar(values).any())
        or (not item.features and cells[item.name].nunique() > 1)
    ]
    if unusable:
        yield Message(
            "start_lacks_values",
            "The saved model cannot learn the new values of {unusable}. A new run can.",
            unusable=list(unusable),
        )
