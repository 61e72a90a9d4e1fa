"""A model as one Python file that needs only NumPy."""

import inspect
from dataclasses import asdict

import numpy as np

from bptorch.export.outline import stages
from bptorch.export.templates import listed, render
from bptorch.model.fitted import Layer, Model, activate
from bptorch.names import fold


def write(model: Model) -> bytes:
    return render(
        "model.py.jinja",
        model,
        inputs=[asdict(item) for item in model.inputs],
        members=[stages(model, member) for member in model.members],
        borrowed=[inspect.getsource(function) for function in (fold, activate)],
        literal=repr,
        array=_array,
    )


def _array(layer: Layer) -> str:
    """Source for one array that holds, for each node, its bias and then its weights."""
    nodes = np.column_stack([layer.bias, layer.weight])
    rows = "".join(f"    [{listed(map(str, node), 5).lstrip()}],\n" for node in nodes)
    return f"np.array([\n{rows}], np.{nodes.dtype})"
