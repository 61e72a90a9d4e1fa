import ast
import math
import re

import numpy as np

from bptorch.export.formats import export
from bptorch.export.outline import output_names
from bptorch.names import category_key as fold

QUOTED = r'"(?:[^"\\]|\\.)*"'


def texts(line):
    return [ast.literal_eval(text) for text in re.findall(QUOTED, line)]


def evaluate(text, rows):
    """Each output's name and values, worked out from the text alone."""
    inputs = {symbol: texts(rest) for symbol, rest in re.findall(r"^(x\d+) is (.*)", text, re.MULTILINE)}
    outputs = {
        symbol: texts(rest)[0] for symbol, rest in re.findall(r"^([yp]\d+) is (.*)", text, re.MULTILINE)
    }
    equations = re.findall(r"^ {4}(.*)", text.replace("\n" + " " * 8, " "), re.MULTILINE)
    code = compile("\n".join(equations), "formula", "exec")

    def same(x, category):
        """A reader goes by letter case where the categories do."""
        key = fold if len(set(map(fold, x[1]))) == len(x[1]) else lambda text: text.rstrip(".")
        return key(x[0]) == key(category)

    functions = {
        "__builtins__": {"min": min, "max": max},
        "exp": math.exp,
        "tanh": math.tanh,
        "log": math.log,
        "square": lambda t: t * t,
        "empty": lambda x: x[0] is None,
        "sigmoid": lambda t: 1 / (1 + math.exp(min(-t, 700))),
        "fill": lambda x, other: other if x[0] is None else x[0],
        "equals": lambda x, category: x[0] is not None and same(x, category),
        "known": lambda x: x[0] is not None and fold(x[0]) in map(fold, x[1]),
    }
    codes = {
        symbol: list(map(float, numbers.split(",")))
        for listed, numbers in re.findall(
            r"^Treat these values of (.*) as empty: (.*)\.$", text, re.MULTILINE
        )
        for symbol in listed.split(", ")
    }
    values = []
    for row in rows:
        symbols = functions | {
            symbol: (None if row[name] in codes.get(symbol, []) else row[name], choices)
            for symbol, (name, *choices) in inputs.items()
        }
        exec(code, symbols)
        values.append([symbols[symbol] for symbol in outputs])
    return list(outputs.values()), np.array(values)


def test_matches_the_model(case):
    rows = [dict(zip(case.model.input_names, row, strict=True)) for row in case.cells()]
    names, values = evaluate(export(case.model, "formula").decode(), rows)
    case.check(values, [names[j] for j in values.argmax(axis=1)])
    assert names == output_names(case.model)


def test_a_wide_model_fits_the_page(cases):
    assert max(map(len, export(cases["wide"].model, "formula").decode().splitlines())) <= 100


def test_text_is_readable_and_has_no_control_characters(cases):
    text = export(cases["odd_classes"].model, "formula").decode()
    assert '"强度(MPa)"' in text
    assert text.replace("\n", "").isprintable()
