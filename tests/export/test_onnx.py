import json

import numpy as np
import onnx
import pytest

from bptorch.export.formats import export

onnxruntime = pytest.importorskip("onnxruntime")  # it has no build for Python 3.15


def run(model, rows):
    """The outputs by name, with the columns chosen as the file's own metadata says."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export(model, "onnx"), options)
    columns = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    feed = {
        "numbers": rows[columns["numbers"]].to_numpy(float),
        "texts": rows[columns["texts"]].fillna("").to_numpy(object),
    }
    results = session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
    return dict(zip((output.name for output in session.get_outputs()), results, strict=True))


@pytest.mark.parametrize("rows", [slice(None), slice(3, 4)], ids=["batch", "one row"])
def test_matches_the_model(case, rows):
    outputs = run(case.model, case.rows.iloc[rows])
    case.check(outputs.get("values", outputs.get("probabilities")), outputs.get("label"), rows)
    assert next(iter(outputs)) == ("values" if case.model.task == "regression" else "label")


def test_is_valid_onnx(case):
    proto = onnx.load_from_string(export(case.model, "onnx"))
    onnx.checker.check_model(proto, full_check=True)
    metadata = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    assert metadata["targets"] == case.model.targets.names
    assert metadata["classes"] == case.model.targets.classes


def test_flags_unknown_categories_but_not_empty_ones(cases):
    case = cases["only_text"]
    unknown = run(case.model, case.rows)["unknown"]
    assert unknown.any()
    assert (unknown == case.unfamiliar()).all()


def test_flags_codes(cases):
    case = cases["coded"]
    assert np.argwhere(run(case.model, case.rows)["coded"]).tolist() == [[1, 0], [1, 1]]
