"""The sheets of a workbook that compute: Scaling, Networks and Outputs.

A node is a row and its weighted sum is one SUMPRODUCT, so no formula grows with the model.
Addresses that pass between functions carry their sheet's name.
"""

from typing import NamedTuple

from openpyxl import Workbook

from bptorch.errors import InputError
from bptorch.export.outline import output_names, stages
from bptorch.export.sheet import Formula, Sheet, span
from bptorch.model.coding import NumberInput
from bptorch.model.fitted import SMALLEST_SCORE, Layer, Model

_COLUMNS = 16_384  # in an Excel worksheet
_FUNCTIONS = {
    "linear": "{net}",
    "tanh": "TANH({net})",
    "sigmoid": "0.5+0.5*TANH(0.5*{net})",
    "softmax": "EXP({net}-MAX({nets}))/SUMPRODUCT(EXP({nets}-MAX({nets})))",
}


class Workings(NamedTuple):
    """Where the sheet that people use finds what it shows."""

    categories: dict[int, str]  # by a text input's position: the range that lists its categories
    matches: dict[int, str]  # likewise: the range with a 1 beside the category that was typed
    results: list[str]  # the cell of each target value or class probability


def add_workings(book: Workbook, model: Model, typed: list[str]) -> Workings:
    """Add the sheets, given the cell in which each input is typed."""
    widest = max(len(model.members), *(layer.weight.shape[1] for layers in model.members for layer in layers))
    if widest > _COLUMNS - 8:
        raise InputError(f"This model needs {widest} columns, too many for a worksheet. Use another format.")
    workings = Workings({}, {}, [])
    features = _scaling(Sheet(book, "Scaling", [30, 22, 14, 10, 16, 16, 16, 12]), model, typed, workings)
    networks = Sheet(book, "Networks", [26, 14, 14, 14])
    networks.add(
        "Each heading row holds the values that enter the layer; each node's weights stand below them."
    )
    outputs = []
    for m, member in enumerate(model.members, 1):
        signal = features
        for depth, (layer, function) in enumerate(stages(model, member), 1):
            signal = _layer(networks, f"Network {m}, layer {depth}", layer, function, signal)
        outputs.append(signal)
    trend = None if model.trend is None else _layer(networks, "Trend", model.trend, "linear", features)
    workings.results.extend(_outputs(Sheet(book, "Outputs", [30, *[14] * 6]), model, outputs, trend))
    return workings


def _scaling(sheet: Sheet, model: Model, typed: list[str], workings: Workings) -> list[str]:
    sheet.heading("Input", "Category", "Feature", "Match", "If empty", "Centre", "Scale", "Share")
    for i, (item, cell) in enumerate(zip(model.inputs, typed, strict=True)):
        top = sheet.row
        if isinstance(item, NumberInput):
            value = f'IF(ISNUMBER({cell}),{cell},IF(TRIM({cell})="",E{top},NA()))'
            feature = Formula(f"({value}-F{top})/G{top}")
            sheet.add(item.name, None, feature, None, item.fill, item.centre, item.scale)
            continue
        bottom = top + item.width - 1
        workings.categories[i] = f"Scaling!$B${top}:$B${bottom}"
        workings.matches[i] = f"Scaling!$D${top}:$D${bottom}"
        for row, (category, share) in enumerate(zip(item.categories, item.shares, strict=True), top):
            # EXACT, because MATCH and COUNTIF take * ? and ~ for wildcards.
            match = Formula(f"IF(EXACT(LOWER(TRIM({cell})),LOWER(TRIM(B{row}))),1,0)")
            feature = Formula(f"D{row}-H{row}*MAX(D{top}:D{bottom})")
            sheet.add(item.name, category, feature, match, None, None, None, share)
    return [f"Scaling!C{row}" for row in range(2, sheet.row)]


def _layer(sheet: Sheet, title: str, layer: Layer, function: str, signal: list[str]) -> list[str]:
    sheet.add()
    entering = span(sheet.row, 5, len(signal))
    sheet.heading(title, function, "Net", "Bias", *map(Formula, signal))
    rows = range(sheet.row, sheet.row + len(layer.bias))
    for j, (row, weights, bias) in enumerate(zip(rows, *layer, strict=True), 1):
        value = _FUNCTIONS[function].format(net=f"C{row}", nets=f"C{rows[0]}:C{rows[-1]}")
        net = f"D{row}+SUMPRODUCT({entering},{span(row, 5, len(signal))})"
        sheet.add(f"Node {j}", Formula(value), Formula(net), bias, *weights)
    return [f"Networks!B{row}" for row in rows]


def _outputs(sheet: Sheet, model: Model, outputs: list[list[str]], trend: list[str] | None) -> list[str]:
    members = [f"Network {m}" for m in range(1, len(outputs) + 1)]
    sheet.heading("Output", "Result", "Unscaled", "Scale", "Centre", "Trend", "Average", *members)
    names, targets = output_names(model), model.targets
    for j, name in enumerate(names):
        row = sheet.row
        result, unscaled = f"C{row}", f"G{row}*D{row}+E{row}+F{row}"
        if targets.classes is not None:
            result = f"C{row}/SUM(C2:C{len(names) + 1})"
            unscaled = f"MIN(MAX({unscaled},{SMALLEST_SCORE:G}),1)"
        sheet.add(
            name,
            Formula(result),
            Formula(unscaled),
            targets.scale[j],
            targets.centre[j],
            Formula(trend[j]) if trend else 0,
            Formula(f"AVERAGE({span(row, 8, len(outputs))})"),
            *(Formula(member[j]) for member in outputs),
        )
    return [f"Outputs!B{row}" for row in range(2, sheet.row)]
