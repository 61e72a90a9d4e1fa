"""A model as one ONNX file, in double precision, for any number of rows."""

import json
from typing import Any

import numpy as np

from bptorch.errors import missing_extra
from bptorch.export.outline import describe, stages, summary
from bptorch.model.coding import CategoryInput, NumberInput
from bptorch.model.fitted import SMALLEST_SCORE, Layer, Model

with missing_extra("onnx", "format=onnx"):
    from onnx import TensorProto, helper, numpy_helper

# Older than the newest on purpose: runtimes refuse versions from after their own time.
_IR_VERSION = 8
_OPSET, _ML_OPSET = 17, 2
_OPERATORS = {"linear": "Identity", "tanh": "Tanh", "sigmoid": "Sigmoid", "softmax": "Softmax"}


class _Graph:
    """Collects a graph's parts. Tensors are known by name; anything else given as one becomes a constant."""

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

    def net(self, layer: Layer, signal: str) -> str:
        return self.apply("Gemm", signal, layer.weight.astype(float), layer.bias.astype(float), transB=1)

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def write(model: Model) -> bytes:
    graph = _Graph()
    numbers = [item for item in model.inputs if isinstance(item, NumberInput)]
    texts = [item for item in model.inputs if isinstance(item, CategoryInput)]
    blocks = _numbers(graph, numbers) | _texts(graph, texts)
    features = graph.apply("Concat", *(blocks[name] for name in model.input_names), axis=1)
    _answers(graph, model, _values(graph, model, features))

    opsets = [helper.make_opsetid("", _OPSET)]
    if texts:
        opsets.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "bptorch", graph.inputs, graph.outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=opsets,
        producer_name="bptorch",
        doc_string="\n".join([*summary(model), *map(describe, model.inputs)]),
    )
    columns = {
        "numbers": [item.name for item in numbers],
        "texts": [item.name for item in texts],
        "categories": [item.categories for item in texts],
        "targets": model.targets.names,
        "classes": model.targets.classes,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in columns.items()})
    return proto.SerializeToString()


def _numbers(graph: _Graph, items: list[NumberInput]) -> dict[str, str]:
    """Declare the input ``numbers``; return each column's feature."""
    if not items:
        return {}
    given = graph.input("numbers", TensorProto.DOUBLE, len(items))
    fill, centre, scale = np.array([(item.fill, item.centre, item.scale) for item in items], float).T
    filled = graph.apply("Where", graph.apply("IsNaN", given), fill, given)
    scaled = graph.apply("Div", graph.apply("Sub", filled, centre), scale)
    return {item.name: graph.apply("Gather", scaled, [i], axis=1) for i, item in enumerate(items)}


def _texts(graph: _Graph, items: list[CategoryInput]) -> dict[str, str]:
    """Declare the input ``texts`` and the output ``unknown``; return each column's features."""
    if not items:
        return {}
    given = graph.input("texts", TensorProto.STRING, len(items))
    blocks, unknown = {}, []
    for i, item in enumerate(items):
        positions = _spellings(item)
        codes = graph.apply(
            "LabelEncoder",
            graph.apply("Gather", given, [i], axis=1),
            domain="ai.onnx.ml",
            keys_strings=["", *positions],
            values_int64s=[-2, *positions.values()],
            default_int64=-1,
        )
        hot = graph.apply("Cast", graph.apply("Equal", codes, np.arange(item.width)), to=TensorProto.DOUBLE)
        known = graph.apply("ReduceSum", hot, [1])
        blocks[item.name] = graph.apply("Sub", hot, graph.apply("Mul", known, np.array(item.shares, float)))
        unknown.append(graph.apply("Equal", codes, -1))
    graph.output("unknown", graph.apply("Concat", *unknown, axis=1), TensorProto.BOOL, len(items))
    return blocks


def _spellings(item: CategoryInput) -> dict[str, int]:
    """Each category's position under its usual spellings, since ONNX can only compare text exactly."""
    positions = {
        change(" ".join(category.split())): k
        for change in (str.upper, str.title, str.capitalize, str.lower, str)
        for k, category in enumerate(item.categories)
    } | {category: k for k, category in enumerate(item.categories)}
    positions.pop("", None)
    return positions


def _values(graph: _Graph, model: Model, features: str) -> str:
    outputs = []
    for member in model.members:
        signal = features
        for layer, function in stages(model, member):
            signal = graph.apply(_OPERATORS[function], graph.net(layer, signal))
        outputs.append(signal)
    scale = np.array(model.targets.scale) / len(outputs)
    scaled = graph.apply("Mul", graph.apply("Sum", *outputs), scale)
    values = graph.apply("Add", scaled, np.array(model.targets.centre, float))
    return values if model.trend is None else graph.apply("Add", values, graph.net(model.trend, features))


def _answers(graph: _Graph, model: Model, values: str) -> None:
    width = len(model.targets.scale)
    if model.targets.classes is None:
        graph.output("values", values, TensorProto.DOUBLE, width)
        return
    scores = graph.apply("Clip", values, SMALLEST_SCORE, 1.0)
    probabilities = graph.apply("Div", scores, graph.apply("ReduceSum", scores, [1]))
    graph.output("probabilities", probabilities, TensorProto.DOUBLE, width)
    labels = np.array(model.targets.classes)
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    label = graph.apply("Gather", labels, graph.apply("ArgMax", probabilities, axis=1, keepdims=0))
    graph.output("label", label, helper.np_dtype_to_tensor_dtype(labels.dtype))
