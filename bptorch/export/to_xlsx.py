"""A model as a workbook: inputs are typed on the first sheet, and live formulas give the prediction."""

from io import BytesIO
from itertools import cycle
from typing import Any

import numpy as np
from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.properties import PageSetupProperties

from bptorch.export.outline import Outline, decimals, summary
from bptorch.export.sheet import Formula, Sheet, solid
from bptorch.export.workings import Workings, add_workings
from bptorch.model.inputs import CategoryInput, NumberInput

_TOP = 6  # the first row of the inputs, and of the results beside them
_NAME, _VALUE = 7, 8  # the columns of the results
_LEFT = Alignment(horizontal="left", vertical="center")
_WRAPPED = Alignment(horizontal="left", vertical="center", wrap_text=True)
_BOX = Border(*[Side("thin", color="BFBFBF")] * 4)
_BOLD = Font(name="Calibri", size=11, bold=True)


def write(outline: Outline) -> bytes:
    model = outline.model
    book = Workbook()
    book.remove(book.active)
    categories = [c for item in model.inputs for c in item.categories]
    results = [*model.targets.names, *outline.outputs]
    widths = [_width(model.input_names), _width(categories), 18, 18, 26, 3, _width(results), _width(results)]
    sheet = Sheet(book, "Predict", widths)
    rows = range(_TOP, _TOP + len(model.inputs))
    workings = add_workings(book, outline, [f"Predict!B{row}" for row in rows])

    sheet.add("Type the inputs in the yellow cells")[0].font = Font(name="Calibri", size=14, bold=True)
    sheet.add(" ".join(summary(outline)))
    sheet.add("An empty input counts as the training average. If no result shows, enable editing.")
    sheet.add()
    sheet.heading("Input", "Value", "Trained from", "Trained to", "Check", None, "Prediction", "Value")
    for i, item in enumerate(model.inputs):
        if isinstance(item, NumberInput):
            cells = _number(sheet, item, workings.inputs[i])
        else:
            cells = _text(sheet, item, workings, i)
        for cell in cells:
            cell.alignment = _LEFT
            cell.border = _BOX
        cells[0].alignment = _WRAPPED
        cells[1].fill = solid("FFF2CC")
    _results(sheet, outline, workings.results, checks=f"E{rows[0]}:E{rows[-1]}")

    page = sheet.cells
    page.cell(_TOP - 1, _NAME - 1).style = "Normal"
    page.sheet_view.showGridLines = False
    page.sheet_view.selection[0].activeCell = page.sheet_view.selection[0].sqref = f"B{_TOP}"
    page.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
    page.page_setup.orientation = "landscape"
    page.page_setup.fitToHeight = 0
    book.calculation.fullCalcOnLoad = True
    book.save(content := BytesIO())
    return content.getvalue()


def _number(sheet: Sheet, item: NumberInput, read: str) -> list[Any]:
    """``read`` is the cell of the number that the model takes."""
    row = sheet.row
    outside = f'IF(OR(B{row}<C{row},B{row}>D{row}),"Outside the training range","OK")'
    if item.missing_codes:
        outside = f'IF(ISNUMBER({read}),{outside},"A code, taken as empty")'
    check = f'IF(ISNUMBER(B{row}),{outside},IF(TRIM(B{row})="","Empty","Not a number"))'
    start = min(max(round(item.fill, max(0, decimals(item.high - item.low, 3))), item.low), item.high)
    cells = sheet.add(item.name, start, item.low, item.high, Formula(check))
    if item.date:
        cells[1].number_format = cells[2].number_format = cells[3].number_format = "yyyy-mm-dd"
    elif not (float(item.low).is_integer() and float(item.high).is_integer()):
        cells[2].number_format = cells[3].number_format = _number_format(item.high - item.low)
    return cells


def _text(sheet: Sheet, item: CategoryInput, workings: Workings, position: int) -> list[Any]:
    row = sheet.row
    choices = DataValidation(type="list", formula1=workings.categories[position], allow_blank=True)
    choices.add(f"B{row}")
    sheet.cells.add_data_validation(choices)
    check = f'IF({workings.inputs[position]}>=0,"OK",IF(TRIM(B{row})="","Empty","Unknown category"))'
    commonest = item.categories[int(np.argmax(item.shares))]
    return sheet.add(
        item.name, commonest, f"Pick one of {len(item.categories)} categories", None, Formula(check)
    )


def _results(sheet: Sheet, outline: Outline, results: list[str], checks: str) -> None:
    """Write the results beside the inputs, so that they are visible however many inputs there are."""
    model = outline.model
    names = outline.outputs
    lines = [
        (name, Formula(cell), _number_format(scale))
        for name, cell, scale in zip(names, results, cycle(model.targets.scale), strict=False)
    ]
    if model.targets.classes is not None:
        last = len(names) + 1
        best = f"INDEX(Outputs!A2:A{last},MATCH(MAX(Outputs!B2:B{last}),Outputs!B2:B{last},0))"
        lines = [
            (model.targets.names[0], Formula(best), "General"),
            *((f"P({name})", formula, "0.0%") for name, formula, _ in lines),
        ]
    for row, (name, formula, number_format) in enumerate(lines, _TOP):
        label = sheet.put(row, _NAME, name)
        value = sheet.put(row, _VALUE, formula)
        value.number_format = number_format
        label.alignment = value.alignment = _WRAPPED
        label.border = value.border = _BOX
        if model.targets.classes is None or row == _TOP:
            value.font = _BOLD
            value.fill = solid("E2EFDA")

    problems = f'ROWS({checks})-COUNTIF({checks},"OK")'
    warning = sheet.put(_TOP - 2, _NAME, Formula(f'IF({problems}=0,"",{problems}&" input(s) to check")'))
    warning.font = Font(name="Calibri", size=11, bold=True, color="C00000")
    flag = FormulaRule(formula=[f'E{_TOP}<>"OK"'], font=Font(color="9C0006"), fill=solid("FFC7CE"))
    sheet.cells.conditional_formatting.add(checks, flag)


def _number_format(scale: float) -> str:
    places = max(0, decimals(scale, 4))
    return "General" if places > 10 or scale > 1e12 else f"{0:.{places}f}"


def _width(texts: list[str]) -> int:
    """A column width for the texts, within limits. A character outside ASCII may take two places."""
    longest = max((len(text) + sum(not c.isascii() for c in text) for text in texts), default=0)
    return min(max(longest + 5, 18), 45)
