"""A model as equations in plain text. Prose starts at the margin; each equation is indented."""

import textwrap

import numpy as np

from bptorch.export.outline import decimals, describe, output_names, quoted, stages, summary
from bptorch.model.coding import NumberInput
from bptorch.model.fitted import SMALLEST_SCORE, Layer, Model

_WIDTH = 100
_DIGITS = 10


def write(model: Model) -> bytes:
    features = _symbols("z", sum(item.width for item in model.inputs))
    sections = [
        summary(model),
        _legend(model),
        _scaling(model),
        *(_member(model, m, features) for m in range(1, len(model.members) + 1)),
        _result(model, features),
    ]
    return ("\n\n".join("\n".join(lines) for lines in sections) + "\n").encode()


def _legend(model: Model) -> list[str]:
    lines = ["INPUTS", *(f"x{i} is {describe(item)}" for i, item in enumerate(model.inputs, 1))]
    lines += ["", "OUTPUTS"]
    meaning = "y{} is {}"
    if model.targets.classes is not None:
        lines.append(f"{quoted(model.targets.names[0])} is the class with the largest probability.")
        meaning = "p{} is the probability of {}"
    return lines + [meaning.format(j, quoted(name)) for j, name in enumerate(output_names(model), 1)]


def _scaling(model: Model) -> list[str]:
    notes, features = [], []
    for i, item in enumerate(model.inputs, 1):
        if isinstance(item, NumberInput):
            notes.append("fill(x, a) is x, or a where x is empty.")
            fill, centre, scale = _rounded(item.scale, item.fill, item.centre, item.scale)
            features.append(f"(fill(x{i}, {fill}) {_signed(-centre)}) / {scale}")
            continue
        notes.append("equals(x, c) is 1 where x is the category c, and otherwise 0.")
        notes.append("known(x) is 1 where x is one of its categories, and 0 where it is empty or unknown.")
        for category, share in zip(item.categories, _rounded(1, *item.shares), strict=True):
            features.append(f"equals(x{i}, {quoted(category)}) - {share}*known(x{i})")
    return ["SCALING", *dict.fromkeys(notes), *(f"    z{k} = {text}" for k, text in enumerate(features, 1))]


def _member(model: Model, m: int, signal: list[str]) -> list[str]:
    layers = stages(model, model.members[m - 1])
    sizes = [len(signal), *(len(layer.bias) for layer, _ in layers)]
    lines = [f"NETWORK {m} ({'-'.join(map(str, sizes))})"]
    if m == 1 and "sigmoid" in (model.activation, model.output):
        lines.append("sigmoid(t) is 1 / (1 + exp(-t)).")
    for depth, (layer, function) in enumerate(layers, 1):
        nodes = _symbols(f"o{m}_" if depth == len(layers) else f"h{m}_{depth}_", len(layer.bias))
        sums = _sums(layer, signal)
        if function == "softmax":
            nets = _symbols(f"n{m}_", len(nodes))
            lines += map(_equation, nets, sums)
            lines.append(_equation(f"top{m}", f"max({', '.join(nets)})"))
            lines += _shares(nodes, _symbols(f"e{m}_", len(nodes)), [f"exp({n} - top{m})" for n in nets])
        else:
            lines += map(
                _equation, nodes, sums if function == "linear" else [f"{function}({s})" for s in sums]
            )
        signal = nodes
    return lines


def _result(model: Model, features: list[str]) -> list[str]:
    count, targets = len(model.members), model.targets
    lines = ["RESULT"]
    values = []
    for j, (scale, centre) in enumerate(zip(targets.scale, targets.centre, strict=True), 1):
        scale, centre = _rounded(scale, scale, centre)
        value = " + ".join(f"o{m}_{j}" for m in range(1, count + 1))
        value = value if count == 1 else f"({value}) / {count}"
        value += "" if scale == 1 else f" * {scale}"
        value += f" {_signed(centre)}" if centre else ""
        values.append(value if model.trend is None else f"{value} + trend{j}")
    if model.trend is not None:
        lines += map(_equation, _symbols("trend", len(values)), _sums(model.trend, features))
    if targets.classes is None:
        return [*lines, *map(_equation, _symbols("y", len(values)), values)]
    scores = [f"min(max({value}, {SMALLEST_SCORE}), 1)" for value in values]
    return lines + _shares(_symbols("p", len(scores)), _symbols("s", len(scores)), scores)


def _shares(results: list[str], parts: list[str], values: list[str]) -> list[str]:
    """Equations that set each part to its value, and each result to that part over the sum of all."""
    total = f"sum_{parts[0][:-1].rstrip('_')}"
    return [
        *map(_equation, parts, values),
        _equation(total, " + ".join(parts)),
        *map(_equation, results, (f"{part} / {total}" for part in parts)),
    ]


def _sums(layer: Layer, signal: list[str]) -> list[str]:
    """Each node's weighted sum."""
    return [
        " ".join([_digits(bias), *(f"{_signed(w)}*{name}" for w, name in zip(row, signal, strict=True))])
        for row, bias in zip(*layer, strict=True)
    ]


def _symbols(stem: str, count: int) -> list[str]:
    return [f"{stem}{k}" for k in range(1, count + 1)]


def _rounded(spread: float, *numbers: float) -> list[float]:
    """The numbers without the digits that are negligible beside ``spread``."""
    return [round(number, decimals(spread, _DIGITS)) for number in numbers]


def _digits(number: float) -> str:
    # A float32's shortest spelling is too coarse for large weights that cancel, when read as a double.
    return f"{number:.{_DIGITS}g}" if isinstance(number, np.float32) else str(number)


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {_digits(abs(number))}"


def _equation(name: str, value: str) -> str:
    """Indented lines, broken before a plus or minus sign."""
    bound = f"{name} = {value}".replace("+ ", "+~").replace("- ", "-~")
    lines = textwrap.fill(
        bound, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
    )
    return lines.replace("~", " ")
