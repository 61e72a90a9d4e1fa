"""Checks that the parts of a loaded model fit together, because its file may have been edited."""

import numpy as np

from bptorch.files import as_declared
from bptorch.model.constraints import unit_rows
from bptorch.model.core import CoreModel
from bptorch.model.graph import Steps
from bptorch.model.inputs import NumberInput
from bptorch.model.part import CLIPPED, Part
from bptorch.model.schema import Schema
from bptorch.model.window import CALENDAR, HORIZON, STEPS, Window
from bptorch.settings import ACTIVATIONS, OUTPUTS
from bptorch.tables.limits import CELLS, COLUMNS

# The kinds of step that a feature or a result may have, each with its number of constants.
_FEATURE_STEPS = {
    "fill": 1,
    "empty": 0,
    "indicator": 2,
    "standardise": 2,
    "rescale": 2,
    "clip": 2,
    "log": 1,
    "tanh": 0,
}
_RESULT_STEPS = {"rescale": 2, "clip": 2, "exp": 0}


@np.errstate(all="ignore")
def check_consistent(model: CoreModel) -> None:
    """Raise a ValueError or a LookupError if they do not. Sizes are checked before arrays are allocated."""
    _check_schema(model.schema)
    if model.window:
        _check_window(model, model.window)
    _require(bool(model.parts and model.parts[0].networks), "the first part has no networks")
    for part in model.parts:
        _check_part(part, model.schema)
    empty_row = np.full((1, len(model.inputs)), np.nan)
    values = model.values(empty_row)
    _require(np.isfinite(values).all(), "the values are not finite")
    _require(set(model.uncertainty.relative) <= set(range(values.shape[1])), "a relative output is unknown")
    if (residuals := model.uncertainty.residuals) is not None:
        _require(residuals.shape[1:] == values.shape[1:], "the residuals are for other outputs")
    model.at_horizon.values(empty_row)
    model.bounds(empty_row, values, 0.5)
    model.distances(empty_row)
    if constraints := model.domain.constraints:
        constraints.excess(unit_rows(model.inputs, empty_row))


def _require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check_schema(schema: Schema) -> None:
    _require(len(set(schema.input_names)) == len(schema.inputs) > 0, "the inputs' names repeat")
    for item in schema.inputs:
        if isinstance(item, NumberInput):
            _require(item.scale > 0 and item.low <= item.high, "an input has no range")
            _require(np.isfinite(item.missing).all(), "a code is not finite")
        else:
            _require(len(set(item.categories)) == len(item.shares) > 0, "an input has no categories")
    targets = schema.targets
    count = len(schema.targets.scale)
    _require(len(targets.centre) == count > 0 and all(targets.scale), "the targets have no scale")
    _require(set(targets.no_skill) <= set(range(len(targets.names))), "a target without skill is unknown")
    if targets.classes is None:
        for per_target in (targets.names, targets.units, targets.measured, targets.bounds, targets.missing):
            _require(per_target is None or len(per_target) == count, "the targets are miscounted")
        _require(all(len(ends) == 2 for ends in targets.measured or []), "a target has no range")
        _require(all(low < high for low, high in targets.bounds or []), "a target's bounds are empty")
        return
    _require(targets.bounds is None and targets.measured is None, "classes have a range")
    labels = as_declared(list[str | bool | int | float], targets.classes)
    _require(len(set(labels)) == count and len(targets.names) == 1, "the classes are miscounted")
    for separate in (targets.joint or {}).values():
        _require(set(labels) <= set(separate), "a joint class is unknown")


def _check_window(model: CoreModel, window: Window) -> None:
    _require(min(window.lags, window.horizon, window.season) >= 1, "the window is empty")
    _require(max(window.horizon, window.season) <= HORIZON.most, "the horizon is past the limit")
    _require(window.width <= COLUMNS.most and window.width * window.horizon <= CELLS.most, "too many lags")
    _require(not window.every_step or window.horizon <= STEPS.most, "the steps are past the limit")
    _require(set(model.input_names) <= set(window.inputs), "an input is not in the window")
    read = {window.inputs[name][0] for name in model.input_names}
    _require(set(window.known) <= read, "a known column is not an input")
    _require(set(window.calendar) <= set(CALENDAR), "the calendar is unknown")
    _require(set(model.targets.names) <= set(window.series), "a target is not in the window")
    trend = model.predictor.trend
    steps = 1 if trend is None or trend.picks is None else len(trend.picks)
    _require(steps == len(window.steps), "the steps are miscounted")


def _check_part(part: Part, schema: Schema) -> None:
    _require(part.activation in (*ACTIVATIONS, "linear", "square"), "the activation is unknown")
    _require(part.output in OUTPUTS and 0 <= part.share <= 1, "the output is unknown")
    _require(set(part.functions) <= {*ACTIVATIONS, "linear", *CLIPPED}, "a function is unknown")
    _require(len(part.features) == len(schema.inputs), "the features are for other inputs")
    _require(len(part.results) == len(schema.targets.scale), "the results are for other targets")
    for item, features in zip(schema.inputs, part.features, strict=True):
        _require(bool(features) == bool(item.features), "an input has no features")
        for feature in features:
            _check_steps(feature.steps, _FEATURE_STEPS)
            positions = {step[1] for step in feature.steps if step[0] == "indicator"}
            _require(positions <= set(range(len(item.categories))), "a category is unknown")
    for steps in part.results:
        _check_steps(steps, _RESULT_STEPS)
    _require(bool(part.members), "a part is empty")
    for member in part.members:
        _require(len(member[-1].bias) == len(part.results), "a member has other outputs")
        for weight, bias in member:
            _require(weight.ndim == 2 and weight.shape[:1] == bias.shape, "a layer has no shape")


def _check_steps(steps: Steps, allowed: dict[str, int]) -> None:
    _require(bool(steps), "there are no steps")
    for kind, *constants in steps:
        _require(allowed.get(kind) == len(constants), "a step is unknown")
        _require(kind != "standardise" or constants[1] != 0, "a scale is zero")
