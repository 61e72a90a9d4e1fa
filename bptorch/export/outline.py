"""What every format says about a model."""

import math

from bptorch.model.core import Model
from bptorch.model.inputs import Input, NumberInput


def output_names(model: Model) -> list[str]:
    """What each of ``model.values``' columns stands for: a target or a class."""
    classes = model.targets.classes
    if model.window and len(steps := model.window.steps) > 1:
        return [f"{name}, step {step}" for step in steps for name in model.targets.names]
    return model.targets.names if classes is None else [str(label) for label in classes]


def quoted(text: str) -> str:
    """A user's text in double quotes on one line, with backslash escapes for what cannot be seen."""
    marked = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in marked) + '"'


def decimals(spread: float, digits: int) -> int:
    """The decimal places, as ``round`` counts them, that show this many digits of a quantity's spread."""
    return digits - 1 - math.floor(math.log10(spread)) if 0 < spread < math.inf else digits


def describe(item: Input) -> str:
    """One line on an input and the values that training saw."""
    if isinstance(item, NumberInput):
        return f"{quoted(item.name)}: {item.description}"
    return f"{quoted(item.name)}: one of {', '.join(map(quoted, item.categories))}"


def summary(model: Model) -> list[str]:
    """Sentences on what kind of model this is. They hold none of the user's text."""
    count = len(model.members)
    networks = "One back-propagation network" if count == 1 else f"The average of {count} networks"
    if len(model.parts) > 1:
        networks = f"A blend of {len(model.parts)} parts. It has {count} networks"
    lines = [f"{networks} with {model.activation} hidden nodes and {model.output} outputs, from bptorch."]
    if window := model.window:
        lines.append(f"A forecast {window.horizon} step(s) ahead from the last {window.lags} value(s).")
        lines += ["The last step comes first, and then the steps from 1."] * (len(window.steps) > 1)
        lines.append("Fill any gap in the series first: here an empty value counts as the training average.")
    return lines
