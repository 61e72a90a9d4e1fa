"""Past a limit, the refusal names it and comes before the table is loaded."""

import zipfile

import pytest

from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset
from bptorch.tables import limits
from bptorch.tables.matfile import UNPACKED_SIZE
from bptorch.tables.reading import read_table

ROWS = [["x", "y"], *([i + 0.5, i * i + 0.25] for i in range(12))]


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)
    return path


def test_a_stray_cell_in_the_last_row_and_column(workbook):
    path = workbook(lambda sheet: sheet.cell(1_048_576, 16_384, "x"), Data=ROWS)
    with pytest.raises(InputError, match=r"the limit is 25,000,000.*XFD1048576"):
        read_table(path)


def test_a_stray_cell_in_an_ods_file(request, tmp_path):
    path = tmp_path / "table.ods"
    path.write_bytes((request.path.parent / "formats/clean.ods").read_bytes())
    stray = (
        b'<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
        b'<table:table-row><table:table-cell table:number-columns-repeated="16383"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row></table:table>'
    )
    with pytest.raises(InputError, match="the limit is 25,000,000"):
        read_table(rewrite(path, "content.xml", lambda xml: xml.replace(b"</table:table>", stray)))


def test_a_far_cell_with_only_a_format_does_not_count(workbook):
    def style(sheet):
        sheet.cell(1_048_576, 16_384).number_format = "0.00"

    assert len(read_table(workbook(style, Data=ROWS))) == 12


def test_unpacked_size(workbook, monkeypatch):
    monkeypatch.setattr("bptorch.tables.archive.UNPACKED_SIZE", UNPACKED_SIZE._replace(most=1))
    path = rewrite(workbook(Data=ROWS), "xl/styles.xml", lambda xml: xml + b" " * 3_000_000)
    with pytest.raises(InputError, match="3 MB when unpacked; the limit is 1"):
        read_table(path)


def test_cells_that_state_no_address_are_counted(workbook, monkeypatch):
    monkeypatch.setattr("bptorch.tables.archive.SHEET_CELLS", limits.SHEET_CELLS._replace(most=100))
    rows = b"<row><c><v>1</v></c></row>" * 200 + b"</sheetData>"
    path = rewrite(
        workbook(Data=ROWS), "xl/worksheets/sheet1.xml", lambda x: x.replace(b"</sheetData>", rows)
    )
    with pytest.raises(InputError, match="the limit is 100"):
        read_table(path)


@pytest.mark.parametrize(("module", "name"), [("reading", "FILE_SIZE"), ("grid", "CELLS")])
def test_size_of_a_text_file(text_file, monkeypatch, module, name):
    limit = getattr(limits, name)._replace(most=0)
    monkeypatch.setattr(f"bptorch.tables.{module}.{name}", limit)
    with pytest.raises(InputError, match=f"{limit.unit}; the limit is 0"):
        read_table(text_file("x,y\n1,2\n"))


def test_columns(text_file):
    rows = [[f"gene {i}" for i in range(10_001)], *([str(i % k) for i in range(10_001)] for k in (3, 5, 7))]
    with pytest.raises(InputError, match="10,001 columns; the limit is 10,000"):
        read_table(text_file("\n".join(map(",".join, rows))))


def test_a_transposed_table_may_have_more_samples_than_the_limit_on_columns(text_file):
    rows = [[name, *(str(k + i % 7) for i in range(10_001))] for name, k in (("heat", 300), ("yield", 1))]
    assert read_table(text_file("\n".join(map(",".join, rows)))).cells().shape == (10_001, 2)


@pytest.mark.parametrize("target", ["y", "kind"])
def test_categories(text_file, target):
    path = text_file("kind,y\n" + "".join(f"k{i % 1001},{i}.5\n" for i in range(3003)))
    with pytest.raises(InputError, match="1,001 categories; the limit is 1,000"):
        load_dataset(DataSettings(path=str(path), target=target, test_fraction=0), seed=0)


def test_lags(text_file):
    path = text_file("y\n" + "1.5\n2.5\n" * 6000)
    with pytest.raises(InputError, match=r"the limit is 10,000\. Lower data\.lags"):
        load_dataset(DataSettings(path=str(path), lags=10_001), seed=0)
