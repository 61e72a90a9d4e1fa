"""A model as one .m function for MATLAB or GNU Octave. It needs no toolbox."""

import numpy as np

from bptorch.export.outline import Outline, describe, quoted
from bptorch.export.templates import render
from bptorch.model.operations import Operation
from bptorch.tables.spellings import GAPS

# From an operation's source x, with a column for each sample, and its constants a and b.
_FUNCTIONS = {
    "fill": "fill_empty({x}, a)",
    "empty": "double(isnan({x}))",
    "indicator": "({x} >= 0) .* (({x} == a) - b)",
    "standardise": "({x} - a) ./ b",
    "rescale": "{x} .* a + b",
    "clip": "min(max({x}, a), b)",
    "linear": "{x}",
    "square": "{x} .^ 2",
    "log": "log(max({x}, a))",
    "exp": "exp({x})",
    "tanh": "tanh({x})",
    "sigmoid": "1 ./ (1 + exp(-{x}))",
    "sum": "{sum}",
    "take": "{x}(a + 1, :)",
    "join": "[{all}]",
    "smallest": "min({x}, [], 1)",
    "dense": "a * {x} + b",
    "softmax": "normalise(exp({x} - max({x}, [], 1)))",
    "normalise": "normalise({x})",
}


def write(outline: Outline) -> bytes:
    model = outline.model
    classes = model.targets.classes or []
    numeric = all(isinstance(label, int | float) for label in classes)
    return render(
        "model.m.jinja",
        outline,
        input_notes=list(map(describe, model.inputs)),
        output_notes=list(map(quoted, outline.outputs)),
        output_texts=_texts(outline.outputs),
        labels=_matrix(np.array(classes, float)) if numeric else _texts(outline.outputs),
        gaps=_texts(sorted(GAPS)),
        texts=_texts,
        matrix=_matrix,
        expression=_expression,
    )


def _expression(operation: Operation) -> str:
    xs = [f"v{{{source + 1}}}" for source in operation.sources]
    return _FUNCTIONS[operation.kind].format(x=xs[0], sum=" + ".join(xs), all="; ".join(xs))


def _matrix(values: np.ndarray) -> str:
    """A MATLAB literal. A vector becomes a column."""
    rows = (";\n    " if values.ndim > 1 else "; ").join(
        " ".join(map(str, np.atleast_1d(row))) for row in values
    )
    return f"double(single([{rows}]))" if values.dtype == np.float32 else f"[{rows}]"


def _texts(texts: list[str]) -> str:
    """A cell array. Text other than plain ASCII is written as bytes, so any file encoding works."""
    literals = (
        "'" + text.replace("'", "''") + "'"
        if text.isascii() and text.isprintable()
        else f"native2unicode(uint8({list(text.encode(errors='replace'))}), 'UTF-8')"
        for text in texts
    )
    return f"{{{', '.join(literals)}}}"
