import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

from bptorch.export.formats import export

SCRIPT = """
import importlib, json, sys
sys.modules.update(dict.fromkeys(["bptorch", "pandas", "scipy", "torch"]))  # importing these now fails
answers = {}
for name, rows in json.load(sys.stdin).items():
    model = importlib.import_module(name)
    values = getattr(model, "predict_proba", model.predict)(rows).reshape(len(rows), -1)
    answers[name] = values.tolist(), model.predict(rows).tolist()
json.dump(answers, sys.stdout)
"""


@pytest.fixture(scope="module")
def folder(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("numpy")
    for name, case in cases.items():
        (folder / f"{name}.py").write_bytes(export(case.model, "numpy"))
    return folder


@pytest.fixture(scope="module")
def answers(cases, folder):
    rows = json.dumps({name: case.cells() for name, case in cases.items()})
    return json.loads(
        subprocess.check_output([sys.executable, "-c", SCRIPT], input=rows.encode(), cwd=folder)
    )


@pytest.fixture
def predict(folder):
    return runpy.run_path(str(folder / "targets.py"))["predict"]


def test_matches_the_model_without_bptorch(case, answers):
    values, predicted = answers[case.name]
    case.check(values, predicted)
    trend = case.model.predictor.trend
    # The export gives every step of a forecast. The model's predict gives only the last.
    steps = trend and trend.picks is not None
    assert np.shape(predicted) == np.shape(values if steps else case.model.answers(np.array(values)))


def test_names_stay_text(cases, folder):
    model = cases["odd_classes"].model
    exported = runpy.run_path(str(folder / "odd_classes.py"))
    assert [item["name"] for item in exported["INPUTS"]] == model.input_names
    assert (exported["TARGETS"], exported["CLASSES"]) == (model.targets.names, model.targets.classes)


def test_finds_a_frames_columns_by_name_and_warns_of_unknown_categories(cases, predict):
    case = cases["targets"]
    frame = case.rows.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1).convert_dtypes()
    with pytest.warns(UserWarning, match="never seen"):
        case.check(predict(frame))


def test_warns_of_a_code_as_the_model_does(cases):
    case = cases["coded"]
    exec(export(case.model, "numpy"), exported := {})
    for predict in (exported["predict"], case.model.predict):
        with pytest.warns(UserWarning, match="8888.* a code for no reading"):
            predict(case.rows.assign(catalyst="iron", heat=60))


def test_takes_one_row_by_name_or_in_order(cases, predict):
    case = cases["targets"]
    case.check(predict(case.rows.iloc[0].to_dict()), rows=[0])
    case.check(predict(["", case.rows.iloc[0, 1], " "]), rows=[0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"catalyst": "iron", "heat": 1}, "'time' is missing"),
        ([[1, 2]], "rows of 3 values"),
        (["iron", "hot", 1], "'heat'"),
        (["iron", 1, np.inf], "'time'"),
    ],
)
def test_names_what_is_wrong(predict, data, message):
    with pytest.raises(ValueError, match=message):
        predict(data)
