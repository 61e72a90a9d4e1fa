"""The .m export, run in GNU Octave."""

import subprocess

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from bptorch.export.formats import export

pytestmark = pytest.mark.slow

SCRIPT = """
load rows.mat
texts = cellfun(@(cell) isa(cell, 'uint8'), x);
x(texts) = cellfun(@char, x(texts), 'UniformOutput', false);
[y, LABEL unfamiliar] = model(x);
same = isequal(model(x.'), y.') && norm(model(x(:, 3)) - y(:, 3)) <= 1e-9 * norm(y(:, 3));
names = cellfun(@double, model().inputs, 'UniformOutput', false);
if ~exist('label', 'var'), label = 0; end
if iscell(label), label = cellfun(@double, label, 'UniformOutput', false); end
save -v7 out.mat y label unfamiliar names same
"""


def text(codes):
    return bytes(codes.ravel().astype(np.uint8)).decode()


def test_matches_the_model_and_names_stay_text(case, program, tmp_path):
    model = case.model
    x = np.empty(case.rows.shape[::-1], object)
    for (column, row), cell in np.ndenumerate(np.array(case.cells(), object).T):
        x[column, row] = (
            np.frombuffer(cell.encode(), np.uint8)
            if isinstance(cell, str)
            else np.zeros((0, 0))
            if cell is None
            else cell
        )
    savemat(tmp_path / "rows.mat", {"x": x})
    (tmp_path / "model.m").write_bytes(export(model, "matlab"))
    script = SCRIPT.replace("LABEL", "label," if model.task == "classification" else "")
    run = subprocess.run(
        [program("octave-cli"), "--norc", "--eval", script], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0 and not run.stdout, run.stderr
    out = loadmat(tmp_path / "out.mat")
    classes = model.targets.classes or [0]
    labels = [
        text(label) if isinstance(classes[0], str) else type(classes[0])(label) for label in out["label"][0]
    ]
    case.check(out["y"].T, labels)
    assert out["same"] and list(map(text, out["names"][0])) == model.input_names
    used = [bool(item.features) for item in model.inputs]
    assert out["unfamiliar"][0].tolist() == case.unfamiliar()[:, used].sum(axis=1).tolist()
