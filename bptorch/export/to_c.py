"""A model as one C99 file that needs only math.h."""

import re

import numpy as np

from bptorch.export.outline import Outline, code_lists, describe, quoted
from bptorch.export.templates import listed, render
from bptorch.model.operations import Operation, last_uses

# Value j of an operation, from its source x and its constants a and b. The rest are in the template.
_VALUES = {
    "fill": "isnan({x}) ? {a} : {x}",
    "empty": "isnan({x}) ? 1 : 0",
    "indicator": "{x} >= 0 ? ({x} == {a}) - {b} : 0",
    "standardise": "({x} - {a}) / {b}",
    "rescale": "{x} * {a} + {b}",
    "clip": "{x} < {a} ? {a} : {x} > {b} ? {b} : {x}",
    "linear": "{x}",
    "square": "{x} * {x}",
    "log": "log({x} < {a} ? {a} : {x})",
    "exp": "exp({x})",
    "tanh": "tanh({x})",
    "sigmoid": "0.5 + 0.5 * tanh(0.5 * {x})",
    "sum": "{sum}",
    "take": "v[{start} + {a}]",
}
_TYPES = {"float32": "float", "float64": "double"}


def write(outline: Outline) -> bytes:
    model = outline.model
    starts = _starts(outline.operations)

    lists, positions = code_lists(model)
    ends = np.cumsum([0, *map(len, lists)])

    def value(i: int, operation: Operation) -> str:
        xs = [f"v[{starts[source]} + j]" for source in operation.sources]
        constants = {letter: f"model_{letter}{i}[j]" for letter in "ab"}
        start = starts[operation.sources[0]]
        return _VALUES[operation.kind].format(x=xs[0], sum=" + ".join(xs), start=start, **constants)

    return render(
        "model.c.jinja",
        outline,
        starts=starts,
        size=max(
            start + operation.width for start, operation in zip(starts, outline.operations, strict=True)
        ),
        texts=[item for item in model.inputs if item.categories],
        codes=[code for codes in lists for code in codes],
        code_spans=[ends[position : position + 2] for position in positions],
        input_notes=[_comment(describe(item)) for item in model.inputs],
        output_notes=[_comment(quoted(name)) for name in outline.outputs],
        value=value,
        string=_string,
        array=_array,
    )


def _starts(operations: list[Operation]) -> list[int]:
    """Where each operation's values start in one shared array: in the first gap that is free (first fit)."""
    starts: list[int] = []
    needed = set[int]()
    last = last_uses(operations)
    for i, operation in enumerate(operations):
        start = 0
        for other in sorted(needed, key=starts.__getitem__):
            if starts[other] < start + operation.width:
                start = starts[other] + operations[other].width
        starts.append(start)
        needed = {position for position in (*needed, i) if last.get(position, i) > i}
    return starts


def _array(name: str, values: np.ndarray) -> str:
    kind = _TYPES.get(values.dtype.name, "int")
    suffix = "f" if kind == "float" else ""
    numbers = listed((str(number) + suffix for number in values.ravel()), 4)
    return f"static const {kind} {name}[] = {{\n{numbers}\n}};"


def _string(text: str) -> str:
    """A literal of the text's UTF-8 bytes, in ASCII so that the compiler's code page does not matter."""
    plain = "".join(
        f"\\{chr(byte)}" if byte in b'"\\?' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{plain}"'


def _comment(line: str) -> str:
    """The line with a backslash put inside each comment mark and trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", line)
