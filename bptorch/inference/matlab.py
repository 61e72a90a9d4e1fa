"""A feed-forward network that MATLAB saved, as a model. It is recognised by its structure, not its name."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from bptorch.errors import InputError
from bptorch.messages import Message
from bptorch.model.core import CoreModel
from bptorch.model.inputs import Input, NumberInput, UnusedInput
from bptorch.model.operations import FUNCTIONS
from bptorch.model.part import CLIPPED, Layer, Part
from bptorch.model.schema import Schema
from bptorch.model.targets import Targets
from bptorch.model.window import Window
from bptorch.tables.matfile import Network, Scaling, Unreadable, variables

_TRANSFERS = {"tansig": "tanh", "logsig": "sigmoid", "purelin": "linear"} | {name: name for name in CLIPPED}
# The transfer functions that mark an unsupported kind of network.
_REFUSALS = {
    "radbas": "'{key}' in {file} is a network with a radbas layer, such as a radial basis network.",
    "radbasn": "'{key}' in {file} is a network with a radbasn layer, a normalised radial basis function.",
    "compet": "'{key}' in {file} is a network with a compet layer, such as LVQ.",
    "hardlim": "'{key}' in {file} is a network with a hardlim layer, such as a perceptron.",
}
# What scripts call the settings of their own scaling, such as inputps and ps_output.
_OF_INPUTS = re.compile(r"in|x|^(?:ps_?p|p_?ps)$", re.I)
_OF_OUTPUTS = re.compile(r"out|tar|y|^(?:ps_?t|t_?ps|ts)$", re.I)
_STANDARD_RANGE = (-10, 10)  # where the values lie after mapstd
_ZERO_PROBABILITY_LOGIT = -1_000.0  # softmax turns it into 0
# A step of processing is y = x[kept] * gain + offset, or y = matrix @ x.
Linear = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Step = Linear | np.ndarray


class _Unsupported(Exception):
    """Why a network is refused. ``matlab_model`` fills the template's ``key`` and ``file`` fields."""

    def __init__(self, template: str, **values: Any) -> None:
        super().__init__(template)
        self.template = template
        self.values = values


def matlab_model(path: Path, name: str | None) -> CoreModel:
    """The network of that name, or else the file's only one that can be used."""
    found = variables(path)
    networks = {key: value.fields for key, value in found.items() if isinstance(value, Network)}
    if not networks:
        unreadable = any(
            isinstance(value, Unreadable) and "network" in value.kind.lower() for value in found.values()
        )
        held = list(found) or ["nothing"]
        advice = "Save a shallow network with save('net.mat', 'net', '-v7')." if unreadable else ""
        raise InputError(
            "no_network",
            "{file} holds no network that can be read, but: {held}. {advice}",
            file=path.name,
            held=list(held),
            advice=advice,
        )
    if name is not None:
        matches = [key for key in networks if key == name]
        matches = matches or [key for key in networks if key.startswith((f"{name}.", f"{name}{{"))]
        if not matches:
            raise InputError(
                "no_such_network",
                "{file} has no network '{name}'. It has: {networks:20}.",
                file=path.name,
                name=name,
                networks=list(networks),
                overrides=[{"network": key} for key in networks],
            )
        networks = {key: networks[key] for key in matches}
    scalings = {key: value for key, value in found.items() if isinstance(value, Scaling)}
    models = {}
    refusals = {}
    for key, fields in networks.items():
        try:
            models[key] = _model(fields, scalings, path.name)
        except _Unsupported as error:
            refusals[key] = error
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            refusals[key] = _Unsupported(
                "'{key}' in {file} is a damaged network, or one that was never trained."
            )
    if len(models) > 1:
        raise InputError(
            "several_networks",
            "{file} holds several networks: {models:20}. Choose one with network=NAME.",
            file=path.name,
            models=list(models),
            overrides=[{"network": key} for key in models],
        )
    if not models:
        key, refusal = next(iter(refusals.items()))
        reason = Message("network_refusal", refusal.template, key=key, file=path.name, **refusal.values)
        raise InputError(
            "unsupported_network",
            "{reason} bptorch opens those of newff, feedforwardnet, fitnet, patternnet and narnet.",
            reason=reason,
            key=key,
            file=path.name,
        )
    return models.popitem()[1]


def _unwrapped(value: Any) -> Any:
    """The value without the arrays in which MATLAB wraps a single struct or text."""
    while isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value


def _cells(owner: Any, field: str) -> list[Any]:
    return list(map(_unwrapped, np.ravel(getattr(owner, field, []))))


def _numbers(owner: Any, field: str) -> np.ndarray:
    return np.asarray(getattr(owner, field), float).ravel()


def _model(net: Any, scalings: dict[str, Scaling], file: str) -> CoreModel:
    transfers, delays = _structure(net)
    source = _cells(net, "inputs")[0]
    sink = _cells(net, "outputs")[-1]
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

    ranges = np.asarray(source.range, float)
    steps = _steps(source)
    ranges = np.where(np.isfinite(ranges).all(axis=1, keepdims=True), ranges, [-1.0, 1.0])
    count = len(ranges)
    before, after = _script_scalings(scalings, ranges, len(layers[-1].bias), bool(delays), file)
    for _, gain, offset, _ in before:
        ranges = (ranges - offset[:, None]) / gain[:, None]
    steps = [*before, *steps]
    window = Window(len(delays), 1, ["y"]) if delays else None
    lag_layers = [
        _before(Layer(weight, 0 * layers[0].bias), steps)
        for weight in np.hsplit(layers[0].weight, len(delays) or 1)
    ]
    weight = np.hstack([lag_layer.weight for lag_layer in lag_layers])
    bias = layers[0].bias + sum(lag_layer.bias for lag_layer in lag_layers)
    names = list(window.inputs) if window else [f"x{k + 1}" for k in range(count)]
    inputs = list(
        map(
            _input,
            names,
            np.tile(ranges, (len(lag_layers), 1)),
            map(any, weight.T),
            [bool(steps)] * len(names),
        )
    )
    centres, scales = (np.array([getattr(item, key) for item in inputs]) for key in ("centre", "scale"))
    used = [bool(item.features) for item in inputs]
    first = Layer(weight, bias).after(scales, centres)
    layers[0] = Layer(first.weight[:, used], first.bias)

    *hidden, last = (_TRANSFERS.get(transfer, transfer) for transfer in transfers)
    output = "linear" if last in CLIPPED else last
    layers[-1], scale, centre = _after(layers[-1], output, [*after, *_steps(sink)])
    if output == "softmax" and np.allclose(scale, 1) and np.allclose(centre, 0) and len(scale) > 1:
        targets = Targets(["class"], centre.tolist(), scale.tolist(), list(range(1, len(scale) + 1)))
    else:
        target_names = [f"y{k + 1}" for k in range(len(scale))] if len(scale) > 1 else ["y"]
        targets = Targets(target_names, centre.tolist(), scale.tolist())
    results = [
        [*([("clip", *CLIPPED[last])] if last in CLIPPED else []), *target_steps]
        for target_steps in targets.steps
    ]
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
    layers = _cells(net, "layers")
    count = net.layers.size
    transfers = [str(_unwrapped(layer.transferFcn)) for layer in layers]
    links = [
        link
        for key in ("inputWeights", "layerWeights")
        for link in _cells(net, key)
        if hasattr(link, "delays")
    ]
    for transfer in transfers:
        if transfer in _REFUSALS:
            raise _Unsupported(_REFUSALS[transfer])
    if np.triu(net.layerConnect).any():
        raise _Unsupported(
            "'{key}' in {file} is a recurrent network, such as Elman's, or one in closed loop."
        )
    delays = _numbers(links[0], "delays").tolist()
    feeds_back = np.size(getattr(_cells(net, "inputs")[0], "feedbackOutput", []))
    if net.inputs.size != 1:
        raise _Unsupported("'{key}' in {file} is a network with several inputs, such as NARX.")
    if any(_numbers(link, "delays").any() for link in (links[1:] if feeds_back else links)):
        raise _Unsupported("'{key}' in {file} is a time-delay network.")
    if feeds_back and (delays != list(range(1, len(delays) + 1)) or len(_cells(net, "inputs")[0].range) != 1):
        raise _Unsupported("'{key}' in {file} is a narnet of several series, or with delays other than 1:n.")
    chain = (
        (net.layerConnect, np.eye(count, k=-1)),
        (net.inputConnect.T, np.eye(count)[:1]),
        (net.outputConnect, np.eye(count)[-1:]),
    )
    if not all(np.array_equal(*pair) for pair in chain):
        raise _Unsupported(
            "'{key}' in {file} is a cascade-forward or custom network, whose layers are not one chain."
        )
    others = {*transfers[:-1], *{transfers[-1]} - {"softmax"}} - _TRANSFERS.keys()
    others |= {str(_unwrapped(layer.netInputFcn)) for layer in layers} - {"netsum"}
    others |= {str(_unwrapped(link.weightFcn)) for link in links} - {"dotprod"}
    if others:
        raise _Unsupported("'{key}' in {file} is a network with {functions}.", functions=sorted(others))
    return transfers, list(map(int, delays)) if feeds_back else []


def _steps(port: Any) -> list[Step]:
    """The processing steps of an input or an output.

    A step is a matrix, or else a tuple: the kept rows, their gains, their offsets, and an array over all
    rows that holds the values of the constant ones.
    """
    steps: list[Step] = []
    for name, settings in zip(_cells(port, "processFcns"), _cells(port, "processSettings"), strict=True):
        if np.any(getattr(settings, "no_change", 0)) or (
            name == "fixunknowns" and not np.size(settings.unknown)
        ):
            continue
        if name == "processpca":
            steps.append(np.asarray(settings.transform, float))
        elif name == "removeconstantrows":
            kept = _numbers(settings, "keep").astype(int) - 1
            values = np.zeros(int(_unwrapped(settings.xrows)))
            values[_numbers(settings, "remove").astype(int) - 1] = _numbers(
                settings, "value" if hasattr(settings, "value") else "constants"
            )
            steps.append((kept, np.ones(len(kept)), np.zeros(len(kept)), values))
        elif name in ("mapminmax", "mapstd"):
            steps.append(_linear_step(name, settings))
        else:
            raise _Unsupported(
                "'{key}' in {file} is a network with the processing function {function}.", function=name
            )
    return steps


def _linear_step(name: str, settings: Any) -> Linear:
    if name == "mapstd":
        origin, width, start, size = (_numbers(settings, key) for key in ("xmean", "xstd", "ymean", "ystd"))
    else:
        origin, top, start, stop = (_numbers(settings, key) for key in ("xmin", "xmax", "ymin", "ymax"))
        width, size = top - origin, stop - start
    if hasattr(settings, "gain") and hasattr(settings, "xoffset"):
        gain = _numbers(settings, "gain")
        origin = _numbers(settings, "xoffset")
    elif not width.all():  # MATLAB releases differ in how they treat a constant row
        raise _Unsupported(
            "'{key}' in {file} is an old network whose {function} has a constant row.", function=name
        )
    else:
        gain = size / width
    return np.arange(len(gain)), gain, start - origin * gain, 0 * gain


def _script_scalings(
    scalings: dict[str, Scaling], ranges: np.ndarray, outputs: int, feeds_back: bool, file: str
) -> tuple[list[Linear], list[Linear]]:
    """The steps, if any, by which a script scaled the inputs and the targets outside the network.

    They count only if the network's input ``ranges`` are those of scaled values.
    """

    def gave_the_inputs(scaling: Scaling) -> bool:
        function, fields = scaling
        low, high = (
            _STANDARD_RANGE
            if function == "mapstd"
            else (_numbers(fields, key)[0] for key in ("ymin", "ymax"))
        )
        return bool(low - 1e-6 <= ranges.min() and ranges.max() <= high + 1e-6)

    def fitting(rows: int, own: re.Pattern[str], other: re.Pattern[str]) -> list[str]:
        keys = [key for key, scaling in scalings.items() if _numbers(scaling.fields, "xrows")[0] == rows]
        is_unclear = len(ranges) == outputs and not feeds_back
        names = {key: key.rpartition(".")[2] for key in keys}
        return [
            key for key, name in names.items() if not is_unclear or own.search(name) or not other.search(name)
        ]

    of_inputs = [
        key for key in fitting(len(ranges), _OF_INPUTS, _OF_OUTPUTS) if gave_the_inputs(scalings[key])
    ]
    of_outputs = fitting(outputs, _OF_OUTPUTS, _OF_INPUTS) if of_inputs else []
    if max(len(of_inputs), len(of_outputs)) > 1 or (of_inputs and of_inputs == of_outputs and not feeds_back):
        raise InputError(
            "scaling_unclear",
            "{file} holds the scaling settings {names}, and it is not clear which belong to the network's "
            "inputs and outputs. Save the network with just its own, named inputps and outputps.",
            file=file,
            names=sorted({*of_inputs, *of_outputs}),
        )
    before, after = ([_linear_step(*scalings[key]) for key in keys] for keys in (of_inputs, of_outputs))
    return before, after


def _before(layer: Layer, steps: list[Step]) -> Layer:
    """The first layer with the processing steps folded in, so that it takes the raw inputs."""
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
    """The last layer, with a node added for each constant output; and each output's scale and centre."""
    nodes = np.column_stack(layer)
    scale = np.ones(len(layer.bias))
    centre = np.zeros(len(layer.bias))
    idle_bias, idle_output = (
        (_ZERO_PROBABILITY_LOGIT, 0) if output == "softmax" else (0, FUNCTIONS[output](0.0))
    )
    for step in reversed(steps):
        if isinstance(step, np.ndarray):
            raise _Unsupported("'{key}' in {file} is a network with processpca on its outputs.")
        kept, gain, offset, values = step
        all_nodes = np.zeros((len(values), nodes.shape[1]))
        all_nodes[:, -1] = idle_bias
        all_nodes[kept] = nodes
        all_scales = np.ones(len(values))
        all_scales[kept] = scale / gain
        all_centres = values - idle_output
        all_centres[kept] = (centre - offset) / gain
        nodes = all_nodes
        scale = all_scales
        centre = all_centres
    return Layer(nodes[:, :-1], nodes[:, -1]), scale, centre


def _input(name: str, ends: np.ndarray, used: bool, scaled: bool) -> Input:
    """An input that is scaled as by mapminmax, so that a usual network keeps the weights MATLAB shows."""
    low, high = sorted(ends.tolist())
    if used and low == high:  # the input is constant, but it has weights
        low, high = low - 1, high + 1
    middle = (low + high) / 2
    centre, scale = (middle, (high - low) / 2 or 1.0) if scaled else (0.0, 1.0)
    return (NumberInput if used else UnusedInput)(name, centre, scale, middle, low, high, unit="")
