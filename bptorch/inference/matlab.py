"""A feed-forward network that MATLAB saved, as a model. It is judged by its structure, not by its name."""

from pathlib import Path
from typing import Any

import numpy as np

from bptorch.errors import InputError
from bptorch.messages import listing
from bptorch.model.core import CoreModel
from bptorch.model.inputs import Input, NumberInput, UnusedInput
from bptorch.model.operations import FUNCTIONS
from bptorch.model.part import CLIPPED, Layer, Part
from bptorch.model.schema import Schema
from bptorch.model.targets import Targets
from bptorch.model.window import Window
from bptorch.tables.matfile import Network, Unreadable, variables

_TRANSFERS = {"tansig": "tanh", "logsig": "sigmoid", "purelin": "linear"} | {name: name for name in CLIPPED}
_KINDS = {
    "radbas": "a radial basis network",
    "radbasn": "a generalised regression network",
    "compet": "a competitive network, such as LVQ",
    "hardlim": "a perceptron",
}
_NEVER = -1_000.0  # a score that softmax turns into 0
# A step of processing is y = x[kept] * gain + offset, or y = matrix @ x.
Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | np.ndarray


class _Unsupported(Exception):
    """Its text completes "The network is ..."."""


def matlab_model(path: Path, name: str | None) -> CoreModel:
    """The network of that name, or else the file's only one that can be used."""
    found = variables(path)
    networks = {key: one.fields for key, one in found.items() if isinstance(one, Network)}
    if not networks:
        closed = any(isinstance(one, Unreadable) and "network" in one.kind.lower() for one in found.values())
        held = list(found) or ["nothing"]
        advice = "Save a shallow network with save('net.mat', 'net', '-v7')." if closed else ""
        raise InputError(
            "no_network",
            "{file} holds no network that can be read, but: {held}. {advice}",
            file=path.name,
            held=list(held),
            advice=advice,
        )
    if name is not None:
        if not (
            own := [key for key in networks if key == name]
            or [key for key in networks if key.startswith((f"{name}.", f"{name}{{"))]
        ):
            raise InputError(
                "no_such_network",
                "{file} has no network '{name}'. It has: {networks:20}.",
                file=path.name,
                name=name,
                networks=list(networks),
                overrides=[{"network": key} for key in networks],
            )
        networks = {key: networks[key] for key in own}
    models, refusals = {}, {}
    for key, fields in networks.items():
        try:
            models[key] = _model(fields)
        except _Unsupported as error:
            refusals[key] = str(error)
        except (AttributeError, LookupError, TypeError, ValueError):
            refusals[key] = "a damaged network, or one that was never trained"
    if len(models) > 1:
        raise InputError(
            "several_networks",
            "{file} holds several networks: {models:20}. Choose one with network=NAME.",
            file=path.name,
            models=list(models),
            overrides=[{"network": key} for key in models],
        )
    if not models:
        key, description = next(iter(refusals.items()))
        raise InputError(
            "unsupported_network",
            "'{key}' in {file} is {description}. bptorch opens those of newff, feedforwardnet, "
            "fitnet, patternnet and narnet.",
            key=key,
            file=path.name,
            description=description,
        )
    return models.popitem()[1]


def _one(value: Any) -> Any:
    """MATLAB wraps a single struct or text in arrays."""
    while isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value


def _cells(owner: Any, field: str) -> list[Any]:
    return list(map(_one, np.ravel(getattr(owner, field, []))))


def _numbers(owner: Any, field: str) -> np.ndarray:
    return np.asarray(getattr(owner, field), float).ravel()


def _model(net: Any) -> CoreModel:
    transfers, delays = _structure(net)
    source, sink = _cells(net, "inputs")[0], _cells(net, "outputs")[-1]
    weights = [net.IW[0, 0], *(net.LW[i + 1, i] for i in range(len(transfers) - 1))]
    layers = [
        Layer(
            np.array(weight, float),
            np.asarray(bias, float).ravel() if np.size(bias) else np.zeros(len(weight)),
        )
        for weight, bias in zip(weights, net.b.ravel(), strict=True)
    ]
    if not all(layer.weight.size and np.isfinite(layer.weight).all() for layer in layers):
        raise ValueError("no weights")

    ranges, steps = np.asarray(source.range, float), _steps(source)
    ranges = np.where(np.isfinite(ranges).all(axis=1, keepdims=True), ranges, [-1.0, 1.0])
    count, window = len(ranges), Window(len(delays), 1, ["y"]) if delays else None
    raw = [
        _before(Layer(weight, 0 * layers[0].bias), steps)
        for weight in np.hsplit(layers[0].weight, len(delays) or 1)
    ]
    weight, bias = np.hstack([one.weight for one in raw]), layers[0].bias + sum(one.bias for one in raw)
    names = list(window.inputs) if window else [f"x{k + 1}" for k in range(count)]
    inputs = list(
        map(
            _input,
            names,
            np.tile(ranges, (len(raw), 1)),
            map(any, weight.T),
            [bool(steps)] * len(names),
        )
    )
    centres, scales = (np.array([getattr(item, key) for item in inputs]) for key in ("centre", "scale"))
    used = [bool(item.features) for item in inputs]
    first = Layer(weight, bias).after(scales, centres)
    layers[0] = Layer(first.weight[:, used], first.bias)

    *hidden, last = (_TRANSFERS.get(one, one) for one in transfers)
    output = "linear" if last in CLIPPED else last
    layers[-1], scale, centre = _after(layers[-1], output, _steps(sink))
    if output == "softmax" and np.allclose(scale, 1) and np.allclose(centre, 0) and len(scale) > 1:
        targets = Targets(["class"], centre.tolist(), scale.tolist(), list(range(1, len(scale) + 1)))
    else:
        own = [f"y{k + 1}" for k in range(len(scale))] if len(scale) > 1 else ["y"]
        targets = Targets(own, centre.tolist(), scale.tolist())
    results = [[*([("clip", *CLIPPED[last])] if last in CLIPPED else []), *one] for one in targets.steps]
    activation = "sigmoid" if set(hidden) == {"sigmoid"} else "tanh"
    functions = hidden if set(hidden) - {activation} else []
    part = Part(
        [layers], activation, output, [item.features for item in inputs], results, functions=functions
    )
    model = CoreModel.of_parts(Schema(inputs, targets, window, named=False), [part])
    if not np.isfinite(model.values(np.full((1, len(inputs)), np.nan))).all():
        raise ValueError("the parts do not fit together")
    return model


def _structure(net: Any) -> tuple[list[str], list[int]]:
    """Each layer's transfer function; and the delays, if it is a narnet in open loop."""
    layers, count = _cells(net, "layers"), net.layers.size
    transfers = [str(_one(layer.transferFcn)) for layer in layers]
    links = [
        one for key in ("inputWeights", "layerWeights") for one in _cells(net, key) if hasattr(one, "delays")
    ]
    for kind in (_KINDS[one] for one in transfers if one in _KINDS):
        raise _Unsupported(kind)
    if np.triu(net.layerConnect).any():
        raise _Unsupported("a recurrent network, such as Elman's, or one in closed loop")
    delays, feeds_back = (
        _numbers(links[0], "delays").tolist(),
        np.size(getattr(_cells(net, "inputs")[0], "feedbackOutput", [])),
    )
    if net.inputs.size != 1:
        raise _Unsupported("a network with several inputs, such as NARX")
    if any(_numbers(one, "delays").any() for one in links[bool(feeds_back) :]):
        raise _Unsupported("a time-delay network")
    if feeds_back and (delays != list(range(1, len(delays) + 1)) or len(_cells(net, "inputs")[0].range) != 1):
        raise _Unsupported("a narnet of several series, or with delays other than 1:n")
    chain = (
        (net.layerConnect, np.eye(count, k=-1)),
        (net.inputConnect.T, np.eye(count)[:1]),
        (net.outputConnect, np.eye(count)[-1:]),
    )
    if not all(np.array_equal(*pair) for pair in chain):
        raise _Unsupported("a cascade-forward or custom network, whose layers are not one chain")
    others = {*transfers[:-1], *{transfers[-1]} - {"softmax"}} - _TRANSFERS.keys()
    others |= {str(_one(one.netInputFcn)) for one in layers} - {"netsum"} | {
        str(_one(one.weightFcn)) for one in links
    } - {"dotprod"}
    if others:
        raise _Unsupported(f"a network with {listing(sorted(others))}")
    return transfers, list(map(int, delays)) if feeds_back else []


def _steps(end: Any) -> list[Step]:
    """Each is the kept rows, their gains and offsets, and the values of all rows where they are constant."""
    steps: list[Step] = []
    for name, own in zip(_cells(end, "processFcns"), _cells(end, "processSettings"), strict=True):
        if np.any(getattr(own, "no_change", 0)) or (name == "fixunknowns" and not np.size(own.unknown)):
            continue
        if name == "processpca":
            steps.append(np.asarray(own.transform, float))
        elif name == "removeconstantrows":
            kept, values = _numbers(own, "keep").astype(int) - 1, np.zeros(int(_one(own.xrows)))
            values[_numbers(own, "remove").astype(int) - 1] = _numbers(
                own, "value" if hasattr(own, "value") else "constants"
            )
            steps.append((kept, np.ones(len(kept)), np.zeros(len(kept)), values))
        elif name in ("mapminmax", "mapstd"):
            if name == "mapstd":
                origin, width, start, size = (
                    _numbers(own, key) for key in ("xmean", "xstd", "ymean", "ystd")
                )
            else:
                origin, top, start, end_ = (_numbers(own, key) for key in ("xmin", "xmax", "ymin", "ymax"))
                width, size = top - origin, end_ - start
            if hasattr(own, "gain") and hasattr(own, "xoffset"):
                gain, origin = _numbers(own, "gain"), _numbers(own, "xoffset")
            elif not width.all():  # releases differ in what they did with it
                raise _Unsupported(f"an old network whose {name} has a constant row")
            else:
                gain = size / width
            steps.append((np.arange(len(gain)), gain, start - origin * gain, 0 * gain))
        else:
            raise _Unsupported(f"a network with the processing function {name}")
    return steps


def _before(layer: Layer, steps: list[Step]) -> Layer:
    """The first layer on the raw inputs."""
    for step in reversed(steps):
        if isinstance(step, np.ndarray):
            layer = layer.after(step.T)
            continue
        kept, gain, offset, values = step
        scaled = layer.after(gain, offset)
        layer = Layer(np.zeros((len(layer.weight), len(values))), scaled.bias)
        layer.weight[:, kept] = scaled.weight
    return layer


def _after(layer: Layer, output: str, steps: list[Step]) -> tuple[Layer, np.ndarray, np.ndarray]:
    """The last layer with a node for each constant output too; and each one's scale and centre."""
    nodes, scale, centre = np.column_stack(layer), np.ones(len(layer.bias)), np.zeros(len(layer.bias))
    idle, level = (_NEVER, 0) if output == "softmax" else (0, FUNCTIONS[output](0.0))
    for step in reversed(steps):
        if isinstance(step, np.ndarray):
            raise _Unsupported("a network with processpca on its outputs")
        kept, gain, offset, values = step
        wider = np.zeros((len(values), nodes.shape[1])), np.ones(len(values)), values - level
        wider[0][:, -1] = idle
        wider[0][kept], wider[1][kept], wider[2][kept] = nodes, scale / gain, (centre - offset) / gain
        nodes, scale, centre = wider
    return Layer(nodes[:, :-1], nodes[:, -1]), scale, centre


def _input(name: str, ends: np.ndarray, used: bool, scaled: bool) -> Input:
    """Scaled as mapminmax does, so the weights of a usual network stay as MATLAB shows them."""
    low, high = sorted(ends.tolist())
    if used and low == high:  # it has weights all the same
        low, high = low - 1, high + 1
    middle = (low + high) / 2
    centre, scale = (middle, (high - low) / 2 or 1.0) if scaled else (0.0, 1.0)
    return (NumberInput if used else UnusedInput)(name, centre, scale, middle, low, high, unit="")
