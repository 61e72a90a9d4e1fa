"""Each export gives the model's own bounds on request."""

import runpy
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from bptorch import BPRegressor, load
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.model.uncertainty import Uncertainty

LEVEL = 0.8
DRIVER = r"""
#include <stdio.h>
#include "model.c"

int main(void)
{
    double input[MODEL_INPUTS], output[MODEL_OUTPUTS];
    for (int i = 0; scanf("%lf", &input[i]) == 1; i = (i + 1) % MODEL_INPUTS) {
        if (i < MODEL_INPUTS - 1) continue;
        model_predict(input, output);
        for (int j = 0; j < MODEL_OUTPUTS; j++) printf("%.17g ", output[j]);
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def model():
    """Its noise grows with an input, and its second target is on a log scale."""
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.uniform(0, 2, (300, 2)), columns=["a", "b"])
    noise = random.normal(size=(2, 300))
    y = pd.DataFrame({"y": x.a + (0.01 + 0.3 * x.b**2) * noise[0], "z": np.exp(4 * x.a + 0.2 * noise[1])})
    model = BPRegressor(members=3, max_epochs=30).fit(x, y).model_
    assert model.uncertainty.noise and list(model.uncertainty.relative) == [1]
    return model


@pytest.fixture(scope="module")
def rows():
    return np.array([[0.5, 0.1], [0.5, 1.9], [1.5, 1.0], [3.0, -2.0]])


def expected(model, rows):
    return np.hstack([model.predict(rows), *model.predict_interval(rows, LEVEL)])


def test_the_widths_differ_so_that_a_fixed_one_would_not_pass(model, rows):
    lower, upper = model.predict_interval(rows, LEVEL)
    widths = (upper - lower)[:, 0]
    assert widths[1] > 3 * widths[0]


def test_numpy(model, rows, tmp_path):
    (tmp_path / "model.py").write_bytes(export(model, "numpy", LEVEL))
    exported = runpy.run_path(str(tmp_path / "model.py"))
    found = np.hstack([exported["predict"](rows), *exported["predict_interval"](rows)])
    np.testing.assert_allclose(found, expected(model, rows), rtol=1e-5)


def test_c(model, rows, program, tmp_path):
    (tmp_path / "model.c").write_bytes(export(model, "c", LEVEL))
    (tmp_path / "main.c").write_text(DRIVER)
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror"]
    subprocess.run([program("gcc"), *flags, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], input=" ".join(map(str, rows.flat)), text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), expected(model, rows).ravel(), rtol=1e-5)


@pytest.mark.slow
def test_matlab(model, rows, program, tmp_path):
    (tmp_path / "model.m").write_bytes(export(model, "matlab", LEVEL))
    matrix = "; ".join(" ".join(map(str, row)) for row in rows)
    command = [program("octave-cli"), "--norc", "--eval", f"printf('%.17g ', model([{matrix}].'))"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), expected(model, rows).ravel(), rtol=1e-5)


def test_onnx(model, rows):
    onnxruntime = pytest.importorskip("onnxruntime")
    (found,) = onnxruntime.InferenceSession(export(model, "onnx", LEVEL)).run(["values"], {"numbers": rows})
    np.testing.assert_allclose(found, expected(model, rows), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.slow
def test_workbook(model, program, tmp_path):
    (tmp_path / "model.xlsx").write_bytes(export(model, "xlsx", LEVEL))
    options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--outdir", "done"]
    command = [program("soffice"), "--convert-to", "xlsx", *options, "model.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    cells = CalamineWorkbook.from_path(tmp_path / "done" / "model.xlsx").get_sheet_by_index(0).to_python()[5:]
    inputs = np.array([[row[1] for row in cells[:2]]])
    assert [row[6] for row in cells[2:6]] == ["lower_80_y", "lower_80_z", "upper_80_y", "upper_80_z"]
    np.testing.assert_allclose([row[7] for row in cells[:6]], expected(model, inputs)[0], rtol=1e-5)


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_a_stored_forecast(version, tmp_path):
    model = load(Path(__file__).parents[1] / "stored" / version / "forecast.safetensors")
    (tmp_path / "model.py").write_bytes(export(model, "numpy", LEVEL))
    rows = np.full((1, len(model.inputs)), np.nan)
    bounds = runpy.run_path(str(tmp_path / "model.py"))["predict_interval"](rows)
    for found, bound in zip(bounds, model.predict_interval(rows, LEVEL), strict=True):
        assert np.ravel(found)[0] == pytest.approx(bound.item(), rel=1e-5)


def test_refusals(model, cases):
    for refused, format, level, kind in [
        (model, "formula", LEVEL, "format_without_intervals"),
        (model, "c", 0.9999, "no_interval"),
        (replace(model, uncertainty=Uncertainty()), "c", LEVEL, "no_interval"),
        (cases["clipped"].model, "c", LEVEL, "no_interval"),
    ]:
        with pytest.raises(InputError) as caught:
            export(refused, format, level)
        assert caught.value.message.kind == kind
