import subprocess
import sys

import pytest

from bptorch.errors import InputError
from bptorch.export.formats import export

SCRIPT = """
import sys
from bptorch.export.formats import SUFFIXES, export
from bptorch.inference.model import load
model = load(sys.argv[1])
for format in ["formula", "c", "numpy", "xlsx", "onnx"]:
    export(model, format)
    print(SUFFIXES[format], *sorted({"lightning", "onnx", "openpyxl", "torch"} & set(sys.modules)))
"""


def test_a_format_imports_only_what_it_needs(cases, tmp_path):
    cases["forecast"].model.save(path := tmp_path / "model.safetensors")
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT, path], text=True).splitlines()
    assert lines == [".txt", ".c", ".py", ".xlsx openpyxl", ".onnx onnx openpyxl"]


def test_a_misspelt_format_gets_a_suggestion(cases):
    with pytest.raises(InputError, match="Did you mean xlsx"):
        export(cases["offset"].model, "xslx")


def test_without_onnx_the_error_says_how_to_install_it(cases, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "bptorch.export.to_onnx", raising=False)
    with pytest.raises(InputError, match=r'pip install -e "\.\[onnx\]"'):
        export(cases["offset"].model, "onnx")
