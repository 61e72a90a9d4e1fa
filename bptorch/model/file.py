"""``model.safetensors``: the weights as tensors, and all else as JSON in the file's metadata."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from bptorch.errors import DivergenceError, InputError
from bptorch.files import write_atomically
from bptorch.model.coding import CategoryInput, NumberInput, Targets
from bptorch.model.fitted import Layer, Model, Window
from bptorch.settings import ACTIVATIONS, OUTPUTS

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"  # in a run's folder


def save(model: Model, path: str | PathLike[str]) -> None:
    layers = {
        f"member.{m}.layer.{depth}": layer
        for m, member in enumerate(model.members)
        for depth, layer in enumerate(member)
    }
    if model.trend is not None:
        layers["trend"] = model.trend
    tensors = {
        f"{name}.{part}": np.ascontiguousarray(array)
        for name, layer in layers.items()
        for part, array in layer._asdict().items()
    }
    if model.residuals is not None:
        tensors["residuals"] = np.ascontiguousarray(model.residuals)
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise DivergenceError("The model has weights that are not finite, so it was not saved.")
    description = {
        "format_version": FORMAT_VERSION,
        "inputs": [asdict(item) for item in model.inputs],
        "targets": asdict(model.targets),
        "hidden": model.hidden,
        "activation": model.activation,
        "output": model.output,
        "window": asdict(model.window) if model.window else None,
    }
    # One key, because safetensors writes several in a random order and equal models should be equal files.
    write_atomically(Path(path), safetensors.numpy.save(tensors, {"bptorch": json.dumps(description)}))


def model_file(path: str | PathLike[str]) -> Path:
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def load(path: str | PathLike[str]) -> Model:
    """Open a saved model, or the one in a run's folder. No code is run from the file."""
    path = model_file(path)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            description = json.loads(file.metadata()["bptorch"])
            version = int(description["format_version"])
            if version <= FORMAT_VERSION:
                return _build(description, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a bptorch model, or it is damaged.") from error
    raise InputError(f"{path} has format version {version}; upgrade bptorch to open it.")


def _build(description: dict[str, Any], tensors: dict[str, np.ndarray]) -> Model:
    def layer(name: str) -> Layer:
        return Layer(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    model = Model(
        inputs=[
            CategoryInput(**item) if "categories" in item else NumberInput(**item)
            for item in description["inputs"]
        ],
        targets=Targets(**description["targets"]),
        members=[
            [layer(f"member.{m}.layer.{depth}") for depth in range(len(hidden) + 1)]
            for m, hidden in enumerate(description["hidden"])
        ],
        activation=description["activation"],
        output=description["output"],
        trend=layer("trend") if "trend.weight" in tensors else None,
        window=Window(**description["window"]) if description["window"] else None,
        residuals=tensors.get("residuals"),
    )
    known = model.activation in ACTIVATIONS and model.output in OUTPUTS and model.members
    empty_row = pd.DataFrame(np.nan, index=[0], columns=model.input_names)
    if not known or not np.isfinite(model.values(empty_row)).all():
        raise ValueError("the parts of the model do not fit together")
    return model
