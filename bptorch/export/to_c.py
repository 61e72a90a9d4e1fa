"""A model as one C99 file that needs only math.h."""

import re

import numpy as np

from bptorch.export.outline import describe, output_names, quoted, stages
from bptorch.export.templates import listed, render
from bptorch.model.coding import CategoryInput
from bptorch.model.fitted import Layer, Model


def write(model: Model) -> bytes:
    layers = [layer for member in model.members for layer in member]
    single = all(array.dtype == np.float32 for layer in layers for array in layer)
    return render(
        "model.c.jinja",
        model,
        members=[stages(model, member) for member in model.members],
        texts=[item for item in model.inputs if isinstance(item, CategoryInput)],
        outputs=output_names(model),
        input_notes=[_comment(describe(item)) for item in model.inputs],
        output_notes=[_comment(quoted(name)) for name in output_names(model)],
        features=sum(item.width for item in model.inputs),
        widest=max(len(layer.bias) for layer in layers),
        single=single,
        string=_string,
        weights=_weights,
    )


def _weights(layer: Layer, single: bool) -> str:
    """An initialiser's lines: for each node its bias, then its weights."""
    nodes = np.column_stack([layer.bias, layer.weight]).astype(np.float32 if single else np.float64)
    suffix = "f" if single else ""
    return "".join(listed((str(number) + suffix for number in node), 4) + ",\n" for node in nodes)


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
