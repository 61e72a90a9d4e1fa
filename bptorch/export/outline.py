"""The description of a model that all export formats share."""

import math
from typing import NamedTuple, Self

import numpy as np

from bptorch.errors import InputError
from bptorch.model.core import CoreModel, no_interval
from bptorch.model.graph import Graph
from bptorch.model.inputs import Input, NumberInput
from bptorch.model.operations import Operation


class Outline(NamedTuple):
    """What a file computes: a model's values and, with an ``interval``, their lower and upper bounds."""

    model: CoreModel
    operations: list[Operation]
    outputs: list[str]  # a name for each of the last operation's values
    interval: float | None = None

    @classmethod
    def of(cls, model: CoreModel, interval: float | None = None) -> Self:
        names = output_names(model)
        if interval is None:
            return cls(model, model.operations, names)
        half_widths = model.uncertainty.half_widths(interval)
        if half_widths is None or np.isnan(half_widths).any():
            raise InputError(no_interval(model, interval))
        graph = Graph.after(model.operations)
        values = graph.last
        graph.add("join", [values, model.add_bounds(graph, values, half_widths)])
        bounds = [f"{side}_{100 * interval:g}_{name}" for side in ("lower", "upper") for name in names]
        return cls(model, graph.operations, names + bounds, interval)


def output_names(model: CoreModel) -> list[str]:
    """What each of ``model.values``' columns stands for: a target or a class."""
    classes = model.targets.classes
    if model.window and len(steps := model.window.steps) > 1:
        return [f"{name}, step {step}" for step in steps for name in model.targets.names]
    return model.targets.names if classes is None else [str(label) for label in classes]


def quoted(text: str) -> str:
    """A user's text in double quotes on one line, with backslash escapes for unprintable characters."""
    marked = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in marked) + '"'


def decimals(scale: float, digits: int) -> int:
    """The decimal places, as ``round`` counts them, that show so many significant digits of ``scale``."""
    return digits - 1 - math.floor(math.log10(scale)) if 0 < scale < math.inf else digits


def missing_codes(item: Input) -> list[float]:
    return item.missing_codes if isinstance(item, NumberInput) else []


def code_lists(model: CoreModel) -> tuple[list[tuple[float, ...]], list[int]]:
    """The distinct lists of missing-value codes, and the position of each input's among them."""
    own = [tuple(missing_codes(item)) for item in model.inputs]
    distinct = list(dict.fromkeys(own))
    return distinct, list(map(distinct.index, own))


def describe(item: Input) -> str:
    """One line that gives an input's name, and its training range or its categories."""
    if isinstance(item, NumberInput):
        own = (
            f"; {', '.join(f'{code:.15g}' for code in item.missing)} means no reading" if item.missing else ""
        )
        return f"{quoted(item.name)}: {item.description}{own if item.features else ''}"
    return f"{quoted(item.name)}: one of {', '.join(map(quoted, item.categories))}"


def summary(outline: Outline) -> list[str]:
    """Sentences on what kind of model this is. They hold none of the user's text."""
    model = outline.model
    count = len(model.members)
    functions = f"{model.activation} hidden nodes and {model.output} outputs"
    if len(model.parts) > 1:
        lines = [
            f"A blend of {len(model.parts)} parts. It has {count} networks with {functions}, from bptorch."
        ]
    elif count == 1:
        lines = [f"One back-propagation network with {functions}, from bptorch."]
    else:
        lines = [f"The average of {count} networks with {functions}, from bptorch."]
    if window := model.window:
        lines.append(f"A forecast {window.horizon} step(s) ahead from the last {window.lags} value(s).")
        if len(window.steps) > 1:
            lines.append("The last step comes first, and then the steps from 1.")
        lines.append("Fill any gap in the series first: here an empty value counts as the training average.")
    if any(map(missing_codes, model.inputs)):
        lines.append("A code for no reading, such as -999 far outside the training range, counts as empty.")
    if model.targets.no_skill:
        lines.append("Warning: in its test, this model hardly beat a constant prediction.")
    if outline.interval:
        lines.append(f"The lower and upper bounds should hold {100 * outline.interval:g}% of true values.")
    return lines
