"""A model as equations in plain text. Prose starts at the margin; each equation is indented."""

import textwrap
from collections.abc import Callable

import numpy as np

from bptorch.export.outline import Outline, code_lists, decimals, describe, output_names, quoted, summary
from bptorch.model.core import CoreModel
from bptorch.model.operations import Operation

_WIDTH = 100
_DIGITS = 10
_MOST_TABLED = 1_000  # the most weights that are also shown in tables
_ADDING = ("dense", "sum", "rescale", "indicator")  # these need brackets before they are multiplied
_NOTES = {
    "fill": ["fill(x, a) is x, or a where x is empty."],
    "empty": ["empty(x) is 1 where x is empty, and otherwise 0."],
    "square": ["square(t) is t times t."],
    "log": ["log(t) is the natural logarithm."],
    "indicator": [
        "equals(x, c) is 1 where x is the category c, and otherwise 0.",
        "known(x) is 1 where x is one of its categories, and 0 where it is empty or unknown.",
    ],
    "sigmoid": ["sigmoid(t) is 1 / (1 + exp(-t))."],
}


def write(outline: Outline) -> bytes:
    """An operation with a symbol gets equations; any other is written out where it is used."""
    model = outline.model
    operations = model.operations
    lines = [*summary(outline), "", *_legend(model)]
    part = ""
    lines += ["", *dict.fromkeys(note for operation in operations for note in _NOTES.get(operation.kind, []))]
    values = [_symbols("x", len(model.inputs))]
    for operation in operations[1:]:
        if operation.part != part:
            lines += ["", (part := operation.part).upper()]
        sources = [values[source] for source in operation.sources]
        below = operations[operation.sources[0]]
        if (
            operation.kind in ("standardise", "rescale", "dense")
            and below.kind in _ADDING
            and not below.symbol
        ):
            sources[0] = [f"({x})" if " " in x else x for x in sources[0]]
        texts = _expressions(model, operation, sources, lines)
        values.append(_symbols(operation.symbol, operation.width) if operation.symbol else texts)
        if operation.symbol:
            lines += map(_equation, values[-1], texts)
    return "".join(f"{line}\n" for line in lines + _weight_tables(model)).encode()


def _weight_tables(model: CoreModel) -> list[str]:
    """For one small network: a table for each layer, with a row for each node."""
    if len(model.parts) > 1 or len(model.members) > 1 or model.weight_count > _MOST_TABLED:
        return []
    lines = ["", "WEIGHTS", "The same numbers to 6 digits. A row is a node, and a column is what enters it."]
    (member,) = model.members
    below = _symbols("z", member[0].weight.shape[1])
    for depth, (weight, bias) in enumerate(member, 1):
        nodes = _symbols(
            f"h1_{depth}_" if depth < len(member) else "n1_" if model.output == "softmax" else "o1_",
            len(bias),
        )
        rows = [[f"{number:.6g}" for number in row] for row in np.column_stack([bias, weight])]
        cells = [["node", "bias", *below], *([node, *row] for node, row in zip(nodes, rows, strict=True))]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [" | ".join(map(str.rjust, row, widths)) for row in cells]
        table.insert(1, " | ".join("-" * (width - 1) + ":" for width in widths))
        lines = [*lines, "", *(f"| {row} |" for row in table)]
        below = nodes
    return lines


def _legend(model: CoreModel) -> list[str]:
    lines = ["INPUTS", *(f"x{i} is {describe(item)}" for i, item in enumerate(model.inputs, 1))]
    lists, positions = code_lists(model)
    for number, codes in enumerate(lists):
        inputs = ", ".join(f"x{i}" for i, position in enumerate(positions, 1) if position == number)
        lines += (
            [f"Treat these values of {inputs} as empty: {', '.join(map(_short, codes))}."] if codes else []
        )
    lines += ["", "OUTPUTS"]
    meaning = "y{} is {}"
    if model.targets.classes is not None:
        lines.append(f"{quoted(model.targets.names[0])} is the class with the largest probability.")
        meaning = "p{} is the probability of {}"
    return lines + [meaning.format(j, quoted(name)) for j, name in enumerate(output_names(model), 1)]


def _expressions(
    model: CoreModel, operation: Operation, sources: list[list[str]], lines: list[str]
) -> list[str]:
    """The operation's values as text. Equations that they need first are added to ``lines``."""
    x = sources[0]
    constants = operation.constants
    stem = operation.symbol.rstrip("_")
    if operation.kind == "softmax":
        lines.append(_equation(f"top_{stem}", f"max({', '.join(x)})"))
        powers = [f"exp({net} - top_{stem})" for net in x]
        x = _symbols(f"e_{stem}_", len(x))
        lines += map(_equation, x, powers)
    if operation.kind in ("softmax", "normalise"):
        lines.append(_equation(f"sum_{stem}", " + ".join(x)))
        return [f"{term} / sum_{stem}" for term in x]
    if operation.kind == "join":
        return [text for source in sources for text in source]
    if operation.kind == "dense":
        return _sums(x, *constants)
    if operation.kind == "take":
        return [x[position] for position in constants[0]]

    def indicator(x: str, position: float, frequency: float) -> str:
        category = model.inputs[int(x[1:]) - 1].categories[int(position)]
        return f"equals({x}, {quoted(category)}) - {_rounded(1, frequency)}*known({x})"

    functions: dict[str, Callable[..., str]] = {
        "fill": lambda x, value: f"fill({x}, {value})",
        "indicator": indicator,
        "standardise": lambda x, a, b: (f"({x} {_signed(-_rounded(b, a))})" if a else x) + _factor("/", b),
        "rescale": lambda x, a, b: x + _factor("*", a) + (f" {_signed(_rounded(a, b))}" if b else ""),
        "clip": lambda x, low, high: f"min(max({x}, {_short(low)}), {_short(high)})",
        "linear": lambda x: x,
        "log": lambda x, floor: f"log(max({x}, {_short(floor)}))",
        "sum": lambda *xs: " + ".join(xs),
    }
    function = functions.get(operation.kind, f"{operation.kind}({{}})".format)
    return list(map(function, *sources, *(constant.tolist() for constant in constants)))


def _sums(signal: list[str], weights: np.ndarray, biases: np.ndarray) -> list[str]:
    """Each node's weighted sum."""
    return [
        " ".join([_digits(bias), *(f"{_signed(w)}*{name}" for w, name in zip(row, signal, strict=True))])
        for row, bias in zip(weights, biases, strict=True)
    ]


def _symbols(stem: str, count: int) -> list[str]:
    return [f"{stem}{k}" for k in range(1, count + 1)]


def _rounded(scale: float, number: float) -> float:
    """The number without the digits that are negligible beside ``scale``."""
    return round(number, decimals(scale, _DIGITS))


def _factor(sign: str, number: float) -> str:
    return "" if number == 1 else f" {sign} {_short(_rounded(number, number))}"


def _short(number: float) -> str:
    return str(number).removesuffix(".0")


def _digits(number: float) -> str:
    # Read as a double, the shortest text of a float32 is too imprecise for large weights that cancel.
    return f"{number:.{_DIGITS}g}" if isinstance(number, np.float32) else str(number)


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {_digits(abs(number))}"


def _equation(name: str, value: str) -> str:
    """Indented lines, broken before a plus or minus sign."""
    if '"' in value:  # a category must stay as it is
        return f"    {name} = {value}"
    bound = f"{name} = {value}".replace("+ ", "+~").replace("- ", "-~")
    lines = textwrap.fill(
        bound, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
    )
    return lines.replace("~", " ")
