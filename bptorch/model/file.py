"""``model.safetensors``: the weights as arrays, and all else as JSON in the file's metadata."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bptorch.errors import DivergenceError
from bptorch.files import Format, as_declared
from bptorch.model.clusters import Clusters
from bptorch.model.consistency import check_consistent
from bptorch.model.constraints import LinearConstraints
from bptorch.model.core import CoreModel
from bptorch.model.domain import Domain
from bptorch.model.graph import Steps
from bptorch.model.inputs import CODINGS, Feature
from bptorch.model.noise import NoiseModel
from bptorch.model.part import Layer, Part
from bptorch.model.predictor import Predictor, Trend
from bptorch.model.schema import Schema
from bptorch.model.targets import Targets
from bptorch.model.uncertainty import Uncertainty
from bptorch.model.window import Window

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


def _from_version_2(description: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Version 2 had no bounds, no codes of a column's own and no ``no_skill``. The defaults mean none."""


MODEL_FORMAT = Format("model", "bptorch", [_from_version_1, _from_version_2])


def model_file(path: str | PathLike[str]) -> Path:
    """The path itself, or the model's file in it if it is a run's folder."""
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def packed(model: CoreModel) -> bytes:
    schema = model.schema
    uncertainty = model.uncertainty
    trend = model.predictor.trend
    groups: dict[str, Any] = {
        "trend": trend and trend.layer,
        "spread": uncertainty.noise,
        "region": model.domain.clusters,
        "limits": model.domain.constraints,
    }
    for number, member in enumerate(member for part in model.parts for member in part.members):
        groups |= {f"member.{number}.layer.{depth}": layer for depth, layer in enumerate(member)}
    arrays = {
        f"{name}.{key}": array
        for name, group in groups.items()
        if group
        for key, array in group._asdict().items()
    }
    if uncertainty.residuals is not None:
        arrays["residuals"] = uncertainty.residuals
    if trend and trend.picks is not None:
        arrays["picks"] = trend.picks
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise DivergenceError(
            "weights_not_finite", "The model has weights that are not finite, so it was not saved."
        )
    description = {
        "inputs": [{"kind": item.kind, **asdict(item)} for item in schema.inputs],
        "targets": asdict(schema.targets),
        "hidden": model.hidden,
        "parts": [vars(part) | {"members": list(map(len, part.members))} for part in model.parts],
        "relative": list(uncertainty.relative),
        "named": schema.named,
        "window": asdict(schema.window) if schema.window else None,
    }
    return MODEL_FORMAT.pack(description, arrays)


def unpacked(source: Path | bytes) -> CoreModel:
    """Read a model. A truncated or inconsistent file is refused here, so that nothing fails on it later."""
    with MODEL_FORMAT.unpacked(source) as (description, arrays):

        def group(kind: Any, name: str) -> Any:
            keys = [f"{name}.{key}" for key in kind._fields]
            return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

        window = description["window"]
        schema = Schema(
            [as_declared(CODINGS[item.pop("kind")], item) for item in description["inputs"]],
            as_declared(Targets, description["targets"]),
            None if window is None else as_declared(Window, window),
            as_declared(bool, description["named"]),
        )
        member_numbers = itertools.count()
        parts = [_part(stored, arrays, member_numbers) for stored in description["parts"]]
        relative = as_declared(list[int], description["relative"])
        layer = group(Layer, "trend")
        trend = Trend(layer, arrays.get("picks"), tuple(relative)) if layer else None
        model = CoreModel(
            schema,
            Predictor(parts, schema.targets.classes is not None, trend, schema.targets.bounds),
            Uncertainty(arrays.get("residuals"), group(NoiseModel, "spread"), relative),
            Domain(group(Clusters, "region"), group(LinearConstraints, "limits")),
        )
        check_consistent(model)
        return model


def _part(stored: dict[str, Any], arrays: dict[str, np.ndarray], member_numbers: Iterator[int]) -> Part:
    members = []
    for depth, number in zip(stored["members"], member_numbers, strict=False):
        names = (f"member.{number}.layer.{layer}" for layer in range(depth))
        members.append([Layer(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in names])
    return replace(
        as_declared(Part, stored | {"members": [], "features": [], "results": []}),
        members=members,
        features=[
            [Feature(as_declared(str, name), _steps(steps)) for name, steps in features]
            for features in stored["features"]
        ],
        results=list(map(_steps, stored["results"])),
    )


def _steps(listed: list[list[Any]]) -> Steps:
    return [(as_declared(str, kind), *as_declared(list[float], constants)) for kind, *constants in listed]
