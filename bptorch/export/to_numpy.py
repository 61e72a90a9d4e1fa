"""A model as one Python file that needs only NumPy. It holds the package's own code for the operations."""

import inspect
import re
from dataclasses import asdict

import numpy as np

from bptorch import names
from bptorch.export.outline import Outline, missing_codes, output_names
from bptorch.export.templates import listed, render
from bptorch.model import operations
from bptorch.tables.spellings import GAPS


def write(outline: Outline) -> bytes:
    model = outline.model
    return render(
        "model.py.jinja",
        outline,
        inputs=[{"kind": item.kind, **asdict(item), "missing": missing_codes(item)} for item in model.inputs],
        targets=output_names(model),
        gaps=sorted(GAPS),
        included=[
            re.sub(r'(?s)\A""".*?"""\s*', "", inspect.getsource(module)) for module in (names, operations)
        ],
        literal=repr,
        constants=lambda operation: ", ".join(map(_array, operation.constants)),
    )


def _array(values: np.ndarray) -> str:
    numbers = listed(map(str, values.ravel()), 8)
    return f"np.array([\n{numbers}\n    ], np.{values.dtype}).reshape{values.shape}"
