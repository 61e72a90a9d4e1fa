import re
import subprocess
import zipfile
from dataclasses import replace
from html import unescape
from io import BytesIO
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.model.part import Layer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The default load_merged_cells")]

TOP = 6  # the row of the first input and the first result
VALUE, CHECK, NAME, RESULT = 1, 4, 6, 7  # columns, from 0


def typed(workbook, cells):
    """The workbook with these inputs. Its XML is edited, as saving from openpyxl would round the numbers."""
    with zipfile.ZipFile(BytesIO(workbook)) as source, zipfile.ZipFile(content := BytesIO(), "w") as copy:
        for part in source.namelist():
            xml = source.read(part).decode()
            for row, cell in enumerate(cells if part.endswith("/sheet1.xml") else [], TOP):
                entry = ">" if cell is None else f"><v>{cell}</v>"
                if isinstance(cell, str):
                    text = re.sub(r"[\x00-\x08\x0b-\x1f_]", lambda c: f"_x{ord(c[0]):04X}_", escape(cell))
                    entry = f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'
                xml = xml.replace(
                    re.search(f'<c r="B{row}".*?</c>', xml, re.DOTALL)[0], f'<c r="B{row}"{entry}</c>'
                )
            copy.writestr(part, xml)
    return content.getvalue()


def tried_rows(case):
    return {"wide": [0], "odd_classes": [0, 1, 2, 9, 10, 13, 14, 15]}.get(case.name, [0, 1, 2])


@pytest.fixture(scope="module")
def workbooks(cases):
    return {name: export(case.model, "xlsx") for name, case in cases.items()}


@pytest.fixture(scope="module")
def recalculated(cases, workbooks, program, tmp_path_factory):
    """The rows of each workbook's first sheet, from the warning above the heading, after LibreOffice."""
    soffice = program("soffice")
    folder = tmp_path_factory.mktemp("xlsx")
    books = {
        f"{name}-{row}": typed(workbooks[name], case.cells()[row])
        for name, case in cases.items()
        for row in tried_rows(case)
    }
    books["untouched"] = workbooks["targets"]
    books["mistyped"] = typed(workbooks["targets"], [" RED copper ", "hot", " "])
    for name, content in books.items():
        (folder / f"{name}.xlsx").write_bytes(content)
    options = [f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless", "--outdir", "done"]
    files = [f"{name}.xlsx" for name in books]
    subprocess.run([soffice, "--convert-to", "xlsx", *options, *files], cwd=folder, check=True, timeout=300)
    return {
        name: CalamineWorkbook.from_path(folder / "done" / f"{name}.xlsx").get_sheet_by_index(0).to_python()
        for name in books
    }


def column(sheet, position):
    return [row[position] for row in sheet[TOP - 1 :] if row[position] != ""]


def test_matches_the_model(case, recalculated):
    rows = tried_rows(case)
    results = [column(recalculated[f"{case.name}-{row}"], RESULT) for row in rows]
    if case.model.task == "regression":
        case.check(results, rows=rows)
    else:
        case.check([result[1:] for result in results], [result[0] for result in results], rows)


def test_flags_empty_and_unfamiliar_inputs(recalculated):
    outside = "Outside the training range"
    assert column(recalculated["targets-0"], CHECK) == ["Empty", "OK", "Empty"]
    assert column(recalculated["targets-1"], CHECK) == ["Unknown category", outside, outside]
    assert recalculated["targets-1"][TOP - 3][NAME] == "3 input(s) to check"
    assert column(recalculated["coded-1"], CHECK)[1:] == ["A code, taken as empty"] * 2


def test_opens_with_typical_inputs_and_their_prediction(cases, recalculated):
    sheet = recalculated["untouched"]
    assert column(sheet, CHECK) == ["OK"] * 3
    assert sheet[TOP - 3][NAME] == ""
    expected = cases["targets"].model.predict(np.array([column(sheet, VALUE)], object))
    assert column(sheet, RESULT) == pytest.approx(expected[0])


def test_text_in_place_of_a_number_gives_no_prediction(recalculated):
    assert column(recalculated["mistyped"], CHECK) == ["OK", "Not a number", "Empty"]
    assert not any(isinstance(result, float) for result in column(recalculated["mistyped"], RESULT))


def test_names_stay_text(cases, recalculated):
    names = [name.replace("\r", "\n") for name in cases["odd_classes"].model.input_names]  # as Calc does
    assert column(recalculated["odd_classes-0"], 0) == names
    assert column(recalculated["odd_targets-0"], NAME) == names[:9]


def test_a_drop_down_lists_the_categories(cases, workbooks):
    book = openpyxl.load_workbook(BytesIO(workbooks["targets"]))
    [choices] = book["Predict"].data_validations.dataValidation
    sheet, cells = choices.formula1.split("!")
    assert (choices.type, str(choices.sqref)) == ("list", f"B{TOP}")
    assert [cell.value for [cell] in book[sheet][cells]] == cases["targets"].model.inputs[0].categories


def test_formulas_are_short_and_use_only_long_established_functions(case, workbooks):
    with zipfile.ZipFile(BytesIO(workbooks[case.name])) as book:
        xml = "".join(book.read(part).decode() for part in book.namelist() if "worksheets/" in part)
    formulas = [unescape(formula) for formula in re.findall("<f>(.*?)</f>", xml)]
    maths = {"AVERAGE", "COUNTIF", "EXP", "LN", "MAX", "MIN", "SUM", "SUMPRODUCT", "TANH"}
    others = {"EXACT", "IF", "INDEX", "ISNUMBER", "LOWER", "MATCH", "NA", "OR", "ROWS", "TRIM"}
    assert set(re.findall(r"([A-Z.]+)\(", " ".join(formulas))) <= maths | others
    assert max(map(len, formulas)) < 255


def test_a_model_wider_than_a_worksheet_is_refused(cases):
    layers = [Layer(np.zeros((20_000, 3)), np.zeros(20_000)), Layer(np.zeros((1, 20_000)), np.zeros(1))]
    model = cases["offset"].model
    with pytest.raises(InputError, match="too many for a worksheet"):
        export(model.of_parts(model.schema, [replace(model.parts[0], members=[layers])]), "xlsx")
