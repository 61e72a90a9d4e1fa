"""``solver.start=RUN``: each part of a saved model goes on learning, with its own features and its share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bptorch.blend.assembly import Fitted, assemble
from bptorch.blend.features import ENERGY
from bptorch.blend.polynomials import polynomial
from bptorch.blend.recipes import backprop
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.stages import pruning
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError, TooLargeError
from bptorch.messages import counted, listing
from bptorch.model.core import Model
from bptorch.model.graph import Steps
from bptorch.model.inputs import encode_rows
from bptorch.model.part import Layer, Part
from bptorch.settings import FitSettings, ModelSettings, StopSettings
from bptorch.training.runner import MAIN, Runner

_ROWS_TO_CALIBRATE = 30  # new ones; with fewer, the start's intervals are the better guess
_BRIEF, _BRIEF_LM = 0.3, 10  # with no rows to stop by: a share of the usual epochs, and those of lm
_PENALTY = 0.02  # the lasso and the decay of a blend's networks
_FIXED = ("hidden", "activation", "output", "members", "depth", "ramps", "log", "init", "scale")


def warm_start(
    start: Model, rows: TrainingData, settings: FitSettings, runner: Runner, notes: list[str]
) -> FitRecord:
    if settings.solver.name not in ("bp", "lm"):
        raise InputError(
            f"A saved model goes on with solver=bp or solver=lm, not solver={settings.solver.name}."
        )
    new, fitted = len(rows.x) - rows.learnt, list[Fitted]()
    for number, part in enumerate(_of_one_depth(list(map(_of_one_function, start.parts))), start=1):
        own, members = _recoded(rows, part)
        if not part.networks:
            one = polynomial(own, part.name, False, part.activation == "square", part.members[0])
            fitted.append(one if fitted[0].validation is not None else one._replace(validation=None))
            continue
        try:
            ensemble = Ensemble(own, _settings(own, part, settings, new >= _ROWS_TO_CALIBRATE))
        except TooLargeError as error:
            raise InputError(
                f"The saved model is too large for solver={settings.solver.name}. Use solver=bp."
            ) from error
        for index, layers in enumerate(members):
            for mask, layer in zip(ensemble.network.masks, layers, strict=False):
                mask[index, len(layer.bias) :] = 0
            ensemble.network.put_member(index, layers)
        ensemble.continue_from(ensemble.progress.running, ensemble.network.flatten())
        runner.run(ensemble, f"part {number}" if fitted else MAIN, pruning(ensemble.settings))
        fitted.append(Fitted.of(ensemble, part.name))

    record = assemble(fitted, notes=[*notes, *_notes(start, rows, settings)], relative=start.relative)
    model = record.model
    if new < _ROWS_TO_CALIBRATE and start.residuals is not None:
        model = replace(model, residuals=start.residuals, spread=start.spread)
    return replace(record, model=model, method=f"{record.method}, from a saved model")


def _of_one_function(part: Part) -> Part:
    """An imported network with tanh in every hidden layer, and the same outputs."""
    if others := set(part.functions) - {"tanh", "sigmoid", "linear"}:
        raise InputError(f"bptorch trains tanh and sigmoid nodes, and this network has {listing(others)}.")
    if not part.functions:
        return part
    layers = [part.members[0][0]]
    for function, (weight, bias) in zip(part.functions, part.members[0][1:], strict=True):
        below = layers.pop()
        if function == "linear":
            layers.append(Layer(weight @ below.weight, bias + weight @ below.bias))
        elif function == "sigmoid":  # which is (1 + tanh(x / 2)) / 2
            layers += [
                Layer(below.weight / 2, below.bias / 2),
                Layer(weight / 2, bias + weight.sum(axis=1) / 2),
            ]
        else:
            layers += [below, Layer(weight, bias)]
    return replace(part, members=[layers], functions=[])


def _of_one_depth(parts: list[Part]) -> Iterator[Part]:
    """An ensemble's members have one depth, and those of format 1's ``solver=auto`` need not."""
    for part in parts:
        for depth in dict.fromkeys(map(len, part.members)):
            members = [member for member in part.members if len(member) == depth]
            yield replace(part, members=members, share=part.share * len(members) / len(part.members))


def _recoded(rows: TrainingData, part: Part) -> tuple[TrainingData, list[list[Layer]]]:
    """The rows as the part sees them; for networks centred and turned down, with the members to match."""
    x = encode_rows(part.features, rows.numbers, rows.x.dtype)
    t, results = zip(*map(_outputs, rows.truth.T, part.results), strict=True)
    coding = replace(rows.coding, parts=[replace(part, members=[], results=list(results))])
    rows = replace(rows, x=x, t=np.column_stack(t).astype(x.dtype), coding=coding)
    if not part.networks:
        return rows, part.members
    centres, spreads = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    gains = 1 / spreads.clip(1) / np.sqrt(max(np.square(spreads.clip(max=1)).sum() / ENERGY, 1))
    x -= centres
    x *= gains
    members = [
        [Layer(weight / gains, bias + weight @ centres), *rest] for (weight, bias), *rest in part.members
    ]
    return replace(rows, centres=centres, gains=gains), members


@np.errstate(all="ignore")
def _outputs(values: np.ndarray, steps: Steps) -> tuple[np.ndarray, Steps]:
    """The outputs that give these values; and the steps, with limits that let the values through."""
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


def _settings(rows: TrainingData, part: Part, settings: FitSettings, calibrates: bool) -> FitSettings:
    hidden = np.max([[len(layer.bias) for layer in member[:-1]] for member in part.members], axis=0).tolist()
    if not hidden:
        raise InputError("The model to go on from has no hidden layer. Train a new one.")
    model = ModelSettings(
        hidden,
        activation=part.activation,
        members=len(part.members),
        calibrate=settings.model.calibrate and calibrates,
    )
    prune = replace(settings.prune, name="none") if settings.prune.name == "auto" else settings.prune
    own, stop, epochs = replace(settings, model=model, prune=prune), settings.stop, _BRIEF_LM
    if settings.solver.name == "bp":
        penalty = _PENALTY * bool(part.name)
        own = backprop(rows, own, part.name, None, hidden, lasso=penalty, decay=penalty).settings
        epochs = max(min(round(_BRIEF * own.stop.max_epochs), 2 * len(rows.x)), 1)
    if stop.max_epochs != StopSettings.max_epochs or stop.sse is not None or stop.mse is not None:
        return replace(own, stop=replace(own.stop, max_epochs=stop.max_epochs))
    return (
        own if rows.can_validate else replace(own, stop=replace(own.stop, max_epochs=epochs, patience=None))
    )


def _notes(start: Model, rows: TrainingData, settings: FitSettings) -> Iterator[str]:
    if fixed := [
        f"model.{key}" for key in _FIXED if getattr(settings.model, key) != getattr(ModelSettings, key)
    ]:
        yield f"The saved model keeps its networks, so these are not used: {listing(fixed)}."
    if start.learnt and not rows.learnt:
        yield "All rows are new to the saved model. Add its earlier rows, or it will forget some of them."
    if not rows.can_validate:
        yield f"With {counted(len(rows.x) - rows.learnt, 'new row')}, none was held out for early stopping."
    cells = rows.dataset.inputs.iloc[rows.dataset.rows("train")]
    unusable = [
        item.name
        for item, values in zip(start.inputs, rows.numbers.T, strict=True)
        if (item.categories and item.unfamiliar(values).any())
        or (not item.features and cells[item.name].nunique() > 1)
    ]
    if unusable:
        yield f"The saved model cannot learn the new values of {listing(unusable)}. A new run can."
