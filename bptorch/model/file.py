"""``model.safetensors``: the weights as arrays, and all else as JSON in the file's metadata."""

from typing import Any

from bptorch.files import Format

FILE_NAME = "model.safetensors"  # in a run's folder


def _from_version_1(description: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 1 did not record an input's kind, nor a forecast's columns."""
    for item in description["inputs"]:
        item |= {"kind": "category"} if "categories" in item else {"kind": "number", "date": None}
    if description["window"]:
        lagged = (item["name"].rpartition(" (t-")[0] for item in description["inputs"])
        description["window"]["series"] = list(dict.fromkeys(lagged))


MODEL_FORMAT = Format("model", "bptorch", [_from_version_1])
