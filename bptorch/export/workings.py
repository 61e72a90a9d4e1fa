"""The sheets of a workbook that compute: Inputs reads what was typed, and Working follows the operations.

Each value is a row, and a weighted sum is one SUMPRODUCT, so no formula grows with the model.
"""

from typing import NamedTuple

from openpyxl import Workbook

from bptorch.errors import InputError
from bptorch.export.outline import Outline
from bptorch.export.sheet import Formula, Sheet, span
from bptorch.model.core import CoreModel
from bptorch.model.inputs import CategoryInput

_COLUMNS = 16_384  # in an Excel worksheet
# A row's value from its source x and its constants a and b. "xs" is all of the source's values.
# "across" is the rest of the row, and "above" the cells of the heading over them.
_FORMULAS = {
    "fill": 'IF({x}="",{a},{x})',
    "empty": 'IF({x}="",1,0)',
    "indicator": "IF({x}>=0,IF({x}={a},1,0)-{b},0)",
    "standardise": "({x}-{a})/{b}",
    "rescale": "{x}*{a}+{b}",
    "clip": "MIN(MAX({x},{a}),{b})",
    "linear": "{x}",
    "square": "{x}*{x}",
    "log": "LN(MAX({x},{a}))",
    "exp": "EXP({x})",
    "tanh": "TANH({x})",
    "sigmoid": "0.5+0.5*TANH(0.5*{x})",
    "sum": "SUM({across})",
    "take": "{x}",
    "join": "{x}",
    "smallest": "MIN({xs})",
    "dense": "{a}+SUMPRODUCT({above},{across})",
    "softmax": "EXP({x}-MAX({xs}))/SUMPRODUCT(EXP({xs}-MAX({xs})))",
    "normalise": "{x}/SUM({xs})",
}
_HEADINGS = {  # an operation's name, and those of its constants
    "take": ["pick values"],
    "fill": ["fill empty cells", "If empty"],
    "indicator": ["mark a category", "Position", "Frequency"],
    "standardise": ["subtract, then divide", "Subtract", "Divide by"],
    "rescale": ["multiply, then add", "Multiply by", "Add"],
    "clip": ["keep within limits", "Lowest", "Highest"],
    "empty": ["mark empty cells"],
    "log": ["natural logarithm", "Of at least"],
    "dense": ["weighted sums"],
}


class Workings(NamedTuple):
    """The addresses that the Predict sheet refers to."""

    categories: dict[int, str]  # by a text input's position: the range that lists its categories
    inputs: list[str]  # the cell of each input's number, or of its category's position
    results: list[str]  # the cell of each target value or class probability


def add_workings(book: Workbook, outline: Outline, typed: list[str]) -> Workings:
    """Add the sheets, given the cell in which each input is typed."""
    model = outline.model
    widest = max(len(model.members), *(operation.width for operation in outline.operations))
    if widest > _COLUMNS - 8:
        raise InputError(
            "too_wide_for_sheet",
            "This model needs {widest} columns, too many for a worksheet. Use another format.",
            widest=widest,
        )
    categories, inputs = _inputs(Sheet(book, "Inputs", [30, 14, 22, 10, 10]), model, typed)
    values = _operations(Sheet(book, "Working", [36, 14, 14, 14]), outline, inputs)
    outputs = Sheet(book, "Outputs", [30, 14])
    outputs.heading("Output", "Result")
    for name, cell in zip(outline.outputs, values, strict=True):
        outputs.add(name, Formula(f"Working!{cell}"))
    return Workings(categories, inputs, [f"Outputs!B{row}" for row in range(2, outputs.row)])


def _inputs(sheet: Sheet, model: CoreModel, typed: list[str]) -> tuple[dict[int, str], list[str]]:
    sheet.heading("Input", "Value", "Category", "Position", "Match", "Codes for no reading")
    categories = {}
    values = []
    for i, (item, cell) in enumerate(zip(model.inputs, typed, strict=True)):
        values.append(f"Inputs!B{sheet.row}")
        if not isinstance(item, CategoryInput):
            codes = item.missing_codes
            number = f'IF(COUNTIF({span(sheet.row, 6, len(codes))},{cell}),"",{cell})' if codes else cell
            formula = Formula(f'IF(ISNUMBER({cell}),{number},IF(TRIM({cell})="","",NA()))')
            sheet.add(item.name, formula, None, None, None, *codes)
            continue
        top, end = sheet.row + 1, sheet.row + len(item.spellings)
        sheet.add(item.name, Formula(f"MAX(E{top}:E{end})"))
        categories[i] = f"Inputs!$C${top}:$C${top + len(item.categories) - 1}"
        for row, (text, position) in enumerate(item.spellings.items(), top):
            # EXACT, because MATCH and COUNTIF take * ? and ~ for wildcards.
            texts = (
                f"TRIM({address})" if item.cased else f"LOWER(TRIM({address}))"
                for address in (cell, f"C{row}")
            )
            match = f"IF(EXACT({','.join(texts)}),D{row},-1)"
            sheet.add(None, None, text, position, Formula(match))
    return categories, values


def _operations(sheet: Sheet, outline: Outline, inputs: list[str]) -> list[str]:
    """Write a block for each operation, and return the cells of the last operation's values."""
    sheet.add("Each block is one step. In a layer, each node's weights stand below the values that enter it.")
    values = [inputs]
    for kind, sources, constants, width, symbol, part in outline.operations[1:]:
        x = [cell for source in sources for cell in values[source]]
        columns = [constant.tolist() for constant in constants]
        title, *heading = _HEADINGS.get(kind, [kind])
        across = 0
        if kind == "take":
            x = [x[position] for position in columns[0]]
            columns = []
        elif kind == "sum":
            columns = [[None] * width, *([*map(Formula, values[source])] for source in sources)]
            across = len(sources)
        elif kind == "dense":
            columns = [columns[1], *constants[0].T.tolist()]
            across = len(x)
            heading = ["Bias", *map(Formula, x)]
        sheet.add()
        sheet.heading(f"{part}: {title}", "Value", *heading)
        top = sheet.row
        for j, row in enumerate(range(top, top + width)):
            cells = {"x": x[j % len(x)], "xs": f"{x[0]}:{x[-1]}", "a": f"C{row}", "b": f"D{row}"}
            cells |= {"across": span(row, 4, across), "above": span(top - 1, 4, across)}
            sheet.add(
                f"{symbol}{j + 1}",
                Formula(_FORMULAS[kind].format(**cells)),
                *(column[j] for column in columns),
            )
        values.append([f"B{row}" for row in range(top, sheet.row)])
    return values[-1]
