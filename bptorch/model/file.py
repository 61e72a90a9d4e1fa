"""``model.safetensors``: the weights as arrays, and all else as JSON in the file's metadata."""

from typing import Any

from bptorch.files import Format
from bptorch.model.inputs import CODINGS
from bptorch.model.targets import Targets

FILE_NAME = "model.safetensors"  # in a run's folder


def _from_version_1(description: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 1 had one plain part. It did not record an input's kind, nor a forecast's columns."""
    for item in description["inputs"]:
        item |= {"kind": "category"} if "categories" in item else {"kind": "number", "date": None}
    inputs = [
        CODINGS[item["kind"]](**{key: item[key] for key in item if key != "kind"})
        for item in description["inputs"]
    ]
    part = {key: description[key] for key in ("activation", "output")}
    part["members"] = [len(hidden) + 1 for hidden in description["hidden"]]
    part |= {
        "features": [item.features for item in inputs],
        "results": Targets(**description["targets"]).steps,
    }
    description |= {"parts": [part], "relative": [], "named": True}
    if description["window"]:
        lagged = (item["name"].rpartition(" (t-")[0] for item in description["inputs"])
        description["window"]["series"] = list(dict.fromkeys(lagged))


MODEL_FORMAT = Format("model", "bptorch", [_from_version_1])
