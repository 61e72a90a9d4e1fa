"""A model as one ONNX file, in double precision, for any number of rows."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from bptorch.errors import missing_extra
from bptorch.export.outline import Outline, describe, summary

with missing_extra("onnx", "format=onnx"):
    from onnx import TensorProto, helper, numpy_helper

# These versions are old on purpose: a runtime refuses versions that are newer than itself.
_IR_VERSION = 8
_OPSET = 17
_ML_OPSET = 2
# Each takes the function that adds an ONNX operator, then the operation's sources and constants.
_FUNCTIONS: dict[str, Callable[..., str]] = {
    "fill": lambda op, x, value: op("Where", op("IsNaN", x), value, x),
    "empty": lambda op, x: op("Cast", op("IsNaN", x), to=TensorProto.DOUBLE),
    "indicator": lambda op, x, position, frequency: op(
        "Where", op("Less", x, 0.0), 0.0, op("Where", op("Equal", x, position), 1 - frequency, -frequency)
    ),
    "standardise": lambda op, x, centre, scale: op("Div", op("Sub", x, centre), scale),
    "rescale": lambda op, x, scale, centre: op("Add", op("Mul", x, scale), centre),
    "clip": lambda op, x, low, high: op("Min", op("Max", x, low), high),
    "linear": lambda op, x: x,
    "square": lambda op, x: op("Mul", x, x),
    "log": lambda op, x, floor: op("Log", op("Max", x, floor)),
    "exp": lambda op, x: op("Exp", x),
    "tanh": lambda op, x: op("Tanh", x),
    "sigmoid": lambda op, x: op("Sigmoid", x),
    "sum": lambda op, *xs: op("Sum", *xs),
    "take": lambda op, x, positions: op("Gather", x, positions, axis=1),
    "join": lambda op, *xs: op("Concat", *xs, axis=1),
    "smallest": lambda op, x: op("ReduceMin", x, axes=[1]),
    "dense": lambda op, x, weight, bias: op("Gemm", x, weight.astype(float), bias.astype(float), transB=1),
    "softmax": lambda op, x: op("Softmax", x),
    "normalise": lambda op, x: op("Div", x, op("ReduceSum", x, [1])),
}


class _Graph:
    """Collects a graph's parts. An operand that is a string names a tensor; any other becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def input(self, name: str, kind: int, width: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def output(self, name: str, tensor: str, kind: int, *width: int) -> None:
        """Declare an output ahead of the earlier ones, so that the final answer comes first."""
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))
        self.outputs.insert(0, helper.make_tensor_value_info(name, kind, ["rows", *width]))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def write(outline: Outline) -> bytes:
    model = outline.model
    graph = _Graph()
    numbers = [item for item in model.inputs if not item.categories]
    texts = [item for item in model.inputs if item.categories]
    blocks = [_numbers(graph, numbers)] if numbers else []
    joined = graph.apply("Concat", *blocks, *_positions(graph, texts), axis=1)
    order = np.argsort(np.argsort([bool(item.categories) for item in model.inputs], kind="stable"))
    values = [graph.apply("Gather", joined, order, axis=1)]
    for kind, sources, constants, *_ in outline.operations[1:]:
        values.append(_FUNCTIONS[kind](graph.apply, *(values[source] for source in sources), *constants))
    _answers(graph, outline, values[-1])

    opsets = [helper.make_opsetid("", _OPSET)]
    if texts:
        opsets.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "bptorch", graph.inputs, graph.outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=opsets,
        producer_name="bptorch",
        doc_string="\n".join([*summary(outline), *map(describe, model.inputs)]),
    )
    columns = {
        "numbers": [item.name for item in numbers],
        "texts": [item.name for item in texts],
        "categories": [item.categories for item in texts],
        "targets": model.targets.names,
        "outputs": outline.outputs,
        "classes": model.targets.classes,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in columns.items()})
    return proto.SerializeToString()


def _numbers(graph: _Graph, items: list[Any]) -> str:
    """Declare the input ``numbers``, and return it with NaN for codes. The output ``coded`` marks those."""
    given = graph.input("numbers", TensorProto.DOUBLE, len(items))
    if not (most := max(len(item.missing_codes) for item in items)):
        return given
    codes = np.array([item.missing_codes + [np.nan] * (most - len(item.missing_codes)) for item in items])
    coded = graph.apply("Equal", given, codes[:, 0])
    for column in codes.T[1:]:
        coded = graph.apply("Or", coded, graph.apply("Equal", given, column))
    graph.output("coded", coded, TensorProto.BOOL, len(items))
    return graph.apply("Where", coded, np.nan, given)


def _positions(graph: _Graph, items: list[Any]) -> list[str]:
    """Declare the input ``texts`` and the output ``unknown``; return each column's category positions."""
    if not items:
        return []
    given = graph.input("texts", TensorProto.STRING, len(items))
    codes = []
    for i, item in enumerate(items):
        # ONNX can only compare text exactly, so each usual spelling is listed.
        changes = (str,) if item.cased else (str.upper, str.title, str.capitalize, str.lower, str)
        usual = {
            change(" ".join(text.split())): k for change in changes for text, k in item.spellings.items()
        }
        positions = usual | item.spellings | {"": -2}
        table = {
            "keys_strings": list(positions),
            "values_int64s": list(positions.values()),
            "default_int64": -1,
        }
        column = graph.apply("Gather", given, [i], axis=1)
        codes.append(graph.apply("LabelEncoder", column, domain="ai.onnx.ml", **table))
    joined = graph.apply("Concat", *codes, axis=1)
    graph.output("unknown", graph.apply("Equal", joined, -1), TensorProto.BOOL, len(items))
    return [graph.apply("Cast", joined, to=TensorProto.DOUBLE)]


def _answers(graph: _Graph, outline: Outline, values: str) -> None:
    model = outline.model
    width = outline.operations[-1].width
    if model.targets.classes is None:
        graph.output("values", values, TensorProto.DOUBLE, width)
        return
    graph.output("probabilities", values, TensorProto.DOUBLE, width)
    labels = np.array(model.targets.classes)
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    label = graph.apply("Gather", labels, graph.apply("ArgMax", values, axis=1, keepdims=0))
    graph.output("label", label, helper.np_dtype_to_tensor_dtype(labels.dtype))
