"""A trained model: raw columns go in, real units come out."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bptorch.errors import DivergenceError, InputError
from bptorch.files import write_atomically
from bptorch.messages import counted, listing
from bptorch.model.clusters import Clusters
from bptorch.model.constraints import LinearConstraints
from bptorch.model.file import FILE_NAME, MODEL_FORMAT
from bptorch.model.graph import Graph, Steps, gradient
from bptorch.model.inputs import (
    CODINGS,
    Feature,
    Input,
    NumberInput,
    add_features,
    encode_rows,
    near_range,
    read_rows,
)
from bptorch.model.noise import NoiseModel, sparseness
from bptorch.model.operations import Operation, evaluate
from bptorch.model.part import Layer, Part
from bptorch.model.seen_rows import SeenRows
from bptorch.model.targets import Targets, Task
from bptorch.model.window import Window
from bptorch.names import fold
from bptorch.settings import ACTIVATIONS, OUTPUTS, check_number
from bptorch.tables.matfile import is_matfile
from bptorch.threads import by_chunks

LEVEL = 0.9  # of a prediction interval, unless set
NO_RESIDUAL = -1.0  # stands in front of the residuals of a target that has fewer than another
_FEW_ROWS = 16  # that need no care for memory
_CHUNK_VALUES = 2**19  # of the widest operation at once
SMALLEST_SCORE = 1e-12  # class scores are clipped to [this, 1] before they are scaled to sum to 1
_SUMMARIES = {"spread": NoiseModel, "region": Clusters, "limits": LinearConstraints}  # of the training rows


@dataclass(frozen=True, repr=False)
class Model:
    """The ``parts``' values, each times its share, added up; with the coding of the columns.

    ``trend``, which only a forecast has, is a linear map of the features that is added to the result: a
    saturating network cannot follow a series out of its range. The sum of a ``relative`` one is a logarithm.
    With ``picks``, (steps, the networks' inputs), the networks run once for each step. They read those of the
    features and the trend's values, which go on past the forecasts; and the trend skips the last features.
    ``residuals``, (count, targets), are sorted sizes of out-of-fold errors, which give the intervals.
    Those widen by ``spread`` where the data were noisier, and away from the ``region`` of the training rows.
    For the targets that are ``relative``, errors are those of the logarithm.
    The training rows kept to the ``limits``. ``learnt`` recognises them, and is not in the file.
    """

    inputs: list[Input]
    targets: Targets
    parts: list[Part]
    trend: Layer | None = None
    window: Window | None = None
    residuals: np.ndarray | None = None
    spread: NoiseModel | None = None
    region: Clusters | None = None
    relative: list[int] = field(default_factory=list)
    limits: LinearConstraints | None = None
    learnt: SeenRows | None = None
    picks: np.ndarray | None = None
    named: bool = True  # an imported network has no names for its columns, so it takes them in order

    def __repr__(self) -> str:
        classes = self.targets.classes
        return "\n  ".join(
            [
                f"Model of {listing(self.targets.names)}" + (f" ({listing(classes)})" if classes else ""),
                f"{counted(len(self.inputs), 'input')}: {listing(self.input_names)}",
                f"{counted(len(self.members), 'network')} in {counted(len(self.parts), 'part')}, "
                f"{counted(self.weight_count, 'weight')}",
            ]
        )

    @classmethod
    def plain(
        cls, inputs: list[Input], targets: Targets, members: list[list[Layer]], activation: str, output: str
    ) -> Self:
        """One part, on the inputs' own features."""
        return cls(
            inputs,
            targets,
            [Part(members, activation, output, [item.features for item in inputs], targets.steps)],
        )

    @property
    def members(self) -> list[list[Layer]]:
        """Every network of every part."""
        return [member for part in self.parts for member in part.networks]

    @property
    def activation(self) -> str:
        """That of the first part, which has networks."""
        return " and ".join(dict.fromkeys(self.parts[0].functions)) or self.parts[0].activation

    @property
    def output(self) -> str:
        return self.parts[0].output

    @property
    def task(self) -> Task:
        return "regression" if self.targets.classes is None else "classification"

    @property
    def input_names(self) -> list[str]:
        return [item.name for item in self.inputs]

    @property
    def feature_names(self) -> list[str]:
        return self.parts[0].feature_names

    @property
    def hidden(self) -> list[list[int]]:
        """Each member's hidden layer sizes."""
        return [[len(layer.bias) for layer in member[:-1]] for member in self.members]

    @property
    def weight_count(self) -> int:
        """Weights and biases, in all parts."""
        return sum(
            array.size
            for part in self.parts
            for member in part.members
            for layer in member
            for array in layer
        )

    @cached_property
    def operations(self) -> list[Operation]:
        """The whole computation, from a row of ``read`` to a row of ``values``."""
        graph, values, first = Graph(len(self.inputs)), [], 1
        blend, classes = len(self.parts) > 1, self.targets.classes is not None
        symbol, steps = "" if classes or self.trend else "y", 1 if self.picks is None else len(self.picks)
        count, trend = steps * len(self.targets.scale), None
        for p, part in enumerate(self.parts, 1):
            if trend is None:
                graph.part = f"Scaling for part {p}" if blend else "Scaling"
                features = add_features(graph, part.features, f"z{p}_" if blend else "z")
            if self.trend and self.picks is not None:
                if trend is None:
                    graph.part, read = "Linear part", range(self.trend.weight.shape[1])
                    linear = graph.add("dense", graph.add("take", features, read), *self.trend, symbol="t")
                    pool, trend = (
                        graph.add("join", [features, linear]),
                        graph.add("take", linear, range(count)),
                    )
                means = [
                    part.add_members(graph, graph.add("take", pool, own), first + k * len(part.members))
                    for k, own in enumerate(self.picks)
                ]
                mean = graph.add("join", means)
            else:
                mean = part.add_members(graph, features, first)
            graph.part, first = (
                f"Result of part {p}" if blend else "Result",
                first + steps * len(part.members),
            )
            result = graph.each(mean, list(enumerate(part.results * steps)), f"y{p}_" if blend else symbol)
            values.append(
                graph.add("rescale", result, [part.share] * count, [0.0] * count) if blend else result
            )
        graph.part = "Result"
        if blend:
            result = graph.add("sum", values, symbol=symbol)
        if self.trend:
            trend = trend or graph.add("dense", features, *self.trend, symbol="trend")
            result = graph.add("sum", [result, trend], symbol="u" if self.relative else "y")
            if self.relative:
                graph.each(result, [(k, [("exp",)] * (k in self.relative)) for k in range(count)], "y")
        if classes:
            scores = graph.add("clip", result, [SMALLEST_SCORE] * count, [1.0] * count, symbol="s")
            graph.add("normalise", scores, symbol="p")
        return graph.operations

    @cached_property
    def at_horizon(self) -> Self:
        """A forecast of the last step alone, whose networks read the features. Any other model is itself."""
        if self.picks is None or self.trend is None:
            return self
        count, width = len(self.targets.scale), len(self.feature_names)
        weight = np.pad(self.trend.weight, ((0, 0), (0, width - self.trend.weight.shape[1])))
        picked = np.array([np.eye(1, width, k)[0] if k < width else weight[k - width] for k in self.picks[0]])
        shift = np.pad(self.trend.bias, (width, 0))[self.picks[0]]
        parts = [
            replace(
                part, members=[[Layer(w @ picked, b + w @ shift), *rest] for (w, b), *rest in part.members]
            )
            for part in self.parts
        ]
        return replace(
            self,
            parts=parts,
            trend=Layer(weight[:count], self.trend.bias[:count]),
            picks=None,
            residuals=None if self.residuals is None else self.residuals[:, :count],
            relative=[k for k in self.relative if k < count],
        )

    def renamed(self, inputs: list[str], targets: list[str]) -> Self:
        items = [replace(item, name=name) for item, name in zip(self.inputs, inputs, strict=True)]
        return replace(self, inputs=items, targets=replace(self.targets, names=targets), named=True)

    def predict(self, data: Any) -> np.ndarray:
        """Class labels or values: (rows,) for one target, (rows, targets) for several.

        A forecast gives its last step here; ``forecast`` and ``values`` give them all.

        A data frame's columns are found by name; an array's are taken in the order of ``input_names``.
        """
        return self.answers(self.values(self._checked(data)))

    def predict_proba(self, data: Any) -> np.ndarray:
        """(rows, classes), in the order of ``targets.classes``."""
        if self.targets.classes is None:
            raise InputError("Only a model of classes gives probabilities.")
        return self.values(self._checked(data))

    def predict_interval(self, data: Any, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, shaped as ``predict``'s result, that hold this share of true values."""
        values = self.values(numbers := self._checked(data))
        if (margins := self.margins(numbers, values, level)) is None:
            raise InputError(f"A {level:.0%} interval needs a regression with enough validation rows.")
        return self.answers(values - margins[..., 0]), self.answers(values + margins[..., 1])

    def gradient(self, data: Any) -> np.ndarray:
        """(rows, outputs, inputs): each value's or probability's slope in each input; 0 for a category."""
        return gradient(self.operations, self._checked(data))

    def optimise(self, **question: Any) -> pd.DataFrame:
        """The best inputs, and then distinct alternatives, with the columns that the predict command adds.

        Args:
            maximise, minimise: A target, an input, a class, or a weighted sum such as "2*cement + slag".
            where: Conditions on the same, such as ``["strength>=45", "age=28", "catalyst=nickel"]``.
            extrapolate: Whether the search may leave the region of the training rows.
            whole: The inputs that must be whole numbers. By default, those that were counts in training.
            alternatives: The most rows after the best, 4 by default.
            interval: The share of true values that the bounds should hold, or None.

        The frame's ``attrs["notes"]`` say what was measured, and where the search stayed.
        """
        from bptorch.optimising.answer import optimise  # SciPy is slow to import

        found, gaps = optimise(self, **question)
        for gap in gaps:
            warnings.warn(gap, stacklevel=2)
        return found

    def forecast(self, series: Any, interval: float | None = LEVEL) -> pd.DataFrame:
        """What the predict command writes: the series' rows, oldest first, and then every coming step.

        ``series`` is a file, a data frame, a pandas series, or just the values. Dates may be the index.
        """
        # Reading a series lies above the model, in the order of the packages.
        return import_module("bptorch.inference.tables").forecast(self, series, interval)

    def margins(self, numbers: np.ndarray, values: np.ndarray, level: float = LEVEL) -> np.ndarray | None:
        """(rows, targets, 2): how far the intervals reach below and above the ``values`` of ``read``'s rows.

        NaN for a target with too few residuals for this level, and None if all are such.
        """
        if (usual := self.usual_errors(level)) is None:
            return None
        sizes, levels = np.tile(usual, (len(values), 1)), self.levels(values)
        if self.spread and self.region:
            for rows, z in self._features(numbers):
                sizes[rows] *= self.spread.factors(z, levels[rows]) * sparseness(self.region.distances(z))
        margins, own = np.stack([sizes, sizes], axis=-1), self.relative
        margins[:, own] = values[:, own, None] * np.abs(np.expm1(margins[:, own].clip(max=50) * [-1, 1]))
        return margins

    def usual_errors(self, level: float) -> np.ndarray | None:
        """(targets,): the intervals' half-widths before each row's factors."""
        check_number("interval", level, 0, 1)
        if self.residuals is None:
            return None
        counts = (self.residuals != NO_RESIDUAL).sum(axis=0)
        above = counts - np.ceil((level * (counts + 1)).round(9)).clip(1).astype(int)
        if (above < 0).all():
            return None
        return np.where(above < 0, np.nan, self.residuals[-1 - above.clip(0), np.arange(len(counts))])

    def levels(self, values: np.ndarray) -> np.ndarray:
        """Target values on the scale of the errors."""
        levels = values.copy()
        levels[:, self.relative] = np.log(values[:, self.relative])
        return levels

    def distances(self, numbers: np.ndarray) -> np.ndarray:
        """Of ``read``'s rows from the training rows. Above 1 is far; all are 0 with no ``region``."""
        if self.region is None:
            return np.zeros(len(numbers))
        return np.concatenate([self.region.distances(z) for _, z in self._features(numbers)])

    def _features(self, numbers: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        features = [item.features for item in self.inputs]
        length = max(256, _CHUNK_VALUES // max(sum(map(len, features)), 64))
        for rows in (slice(start, start + length) for start in range(0, len(numbers) or 1, length)):
            yield rows, encode_rows(features, numbers[rows])

    def columns(self, data: Any) -> pd.DataFrame:
        """The model's inputs among the data, under the model's own names."""
        names = self.input_names
        if not isinstance(data, pd.DataFrame):
            if np.ndim(data) != 2 or np.shape(data)[1] != len(names):
                raise InputError(f"Expected rows of {len(names)} values: {', '.join(names)}.")
            return pd.DataFrame(data, columns=names)
        given = list(data.columns)
        if not self.named and len(given) == len(names) and set(map(fold, given)) != set(names):
            return data.set_axis(names, axis=1)
        positions = []
        for name in names:
            found = [i for i, other in enumerate(given) if other == name]
            found = found or [i for i, other in enumerate(given) if fold(other) == fold(name)]
            if len(found) != 1:
                problem = "stands more than once" if found else "is missing"
                raise InputError(
                    f"The model's input '{name}' {problem}. The columns are: {', '.join(map(str, given))}."
                )
            positions.append(found[0])
        return data.iloc[:, positions].set_axis(names, axis=1)

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """A frame with the inputs' names as numbers, (rows, inputs). A category is its position."""
        return read_rows(self.inputs, frame)

    def values(self, rows: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Target values or class probabilities, (rows, outputs), for ``read``'s argument or its result."""
        numbers = self.read(rows) if isinstance(rows, pd.DataFrame) else rows
        if len(numbers) <= _FEW_ROWS:
            return evaluate(self.operations, {0: numbers}, keep=True)[-1]
        length = max(256, _CHUNK_VALUES // max(operation.width for operation in self.operations))
        chunks = np.split(numbers, range(length, len(numbers), length))
        return by_chunks(lambda chunk: evaluate(self.operations, {0: chunk})[-1], chunks)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """What ``predict`` returns for these ``values``."""
        if self.targets.classes is not None:
            return np.array(self.targets.classes)[values.argmax(axis=1)]
        return values[:, 0] if (count := len(self.targets.scale)) == 1 else values[:, :count]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that ``load``, ``predict`` and ``export`` take."""
        write_atomically(Path(path), self.to_bytes())

    def save_run(self, folder: Path) -> None:
        """The file and, beside it, the record of the rows that a later run needs to go on from it."""
        self.save(folder / FILE_NAME)
        if self.learnt:
            self.learnt.save(folder / FILE_NAME)

    def to_bytes(self) -> bytes:
        layers = {"trend": self.trend} if self.trend else {}
        for m, member in enumerate(member for part in self.parts for member in part.members):
            layers |= {f"member.{m}.layer.{depth}": layer for depth, layer in enumerate(member)}
        arrays = {name: one for name in ("residuals", "picks") if (one := getattr(self, name)) is not None}
        for name in _SUMMARIES:
            part = getattr(self, name)
            arrays |= {f"{name}.{key}": array for key, array in (part._asdict() if part else {}).items()}
        for name, (weight, bias) in layers.items():
            arrays |= {f"{name}.weight": weight, f"{name}.bias": bias}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise DivergenceError("The model has weights that are not finite, so it was not saved.")
        description = {
            "inputs": [{"kind": item.kind, **asdict(item)} for item in self.inputs],
            "targets": asdict(self.targets),
            "hidden": self.hidden,
            "parts": [vars(part) | {"members": list(map(len, part.members))} for part in self.parts],
            "relative": self.relative,
            "named": self.named,
            "window": asdict(self.window) if self.window else None,
        }
        return MODEL_FORMAT.pack(description, arrays)

    @cached_property
    def _plain_ranges(self) -> tuple[np.ndarray, ...]:
        """For each input, the lowest and the highest number that is read as it stands."""
        ends = [
            near_range(one.low, one.high) if isinstance(one, NumberInput) else (1, 0) for one in self.inputs
        ]
        return tuple(np.array(ends, float).T.copy())

    def _checked(self, data: Any) -> np.ndarray:
        if type(data) is np.ndarray and data.dtype.kind in "fi" and data.shape[1:] == (len(self.inputs),):
            lowest, highest = self._plain_ranges
            if ((lowest <= data) & (data <= highest)).all():  # a frame would cost far more than a few rows
                return data.astype(float, copy=False)
        frame = self.columns(data)
        numbers = self.read(frame)
        for item, values in zip(self.inputs, numbers.T, strict=True):
            if item.categories and (unseen := item.unfamiliar(values)).any():
                warnings.warn(
                    f"Column '{item.name}' holds '{frame[item.name][unseen].iloc[0]}', which no training "
                    f"row had; it counts as empty. The model knows: {', '.join(item.categories)}.",
                    stacklevel=3,
                )
        return numbers


def model_file(path: str | PathLike[str]) -> Path:
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def _steps(listed: list[list[Any]]) -> Steps:
    return [(kind, *map(float, constants)) for kind, *constants in listed]


def load(source: str | PathLike[str] | bytes, network: str | None = None) -> Model:
    """Open a saved model, the one in a run's folder, or a .mat file's ``network``. No code is run from it."""
    file = source if isinstance(source, bytes) else model_file(source)
    if isinstance(file, Path) and not file.is_file():
        raise InputError(f"There is no model file at {file}.")
    if isinstance(file, Path) and is_matfile(file):
        from bptorch.inference.matlab import matlab_model

        return matlab_model(file, network)
    if network is not None or (isinstance(file, Path) and file.suffix.lower() == ".mat"):
        raise InputError(
            f"A MATLAB network needs a .mat file that was saved with -v7, and {str(source)[:200]} is none."
        )
    with MODEL_FORMAT.unpacked(file) as (description, arrays):

        def layer(name: str) -> Layer:
            return Layer(arrays[f"{name}.weight"], arrays[f"{name}.bias"])

        def part(kind: Any, name: str) -> Any:
            keys = [f"{name}.{key}" for key in kind._fields]
            return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

        def unpacked(members: list[int], features: Any, results: Any, **rest: Any) -> Part:
            layers = [
                [layer(f"member.{m}.layer.{depth}") for depth in range(count)]
                for count, m in zip(members, numbers, strict=False)
            ]
            features = [[Feature(name, _steps(steps)) for name, steps in own] for own in features]
            return Part(layers, features=features, results=list(map(_steps, results)), **rest)

        numbers = itertools.count()
        model = Model(
            inputs=[CODINGS[item.pop("kind")](**item) for item in description["inputs"]],
            targets=Targets(**description["targets"]),
            parts=[unpacked(**one) for one in description["parts"]],
            relative=list(map(int, description["relative"])),
            named=bool(description["named"]),
            trend=part(Layer, "trend"),
            window=Window(**description["window"]) if description["window"] else None,
            residuals=arrays.get("residuals"),
            picks=arrays.get("picks"),
            **{name: part(kind, name) for name, kind in _SUMMARIES.items()},
        )
        known = model.parts[0].activation in ACTIVATIONS and all(
            one.members and one.output in OUTPUTS for one in model.parts
        )
        if not known or not np.isfinite(model.values(np.full((1, len(model.inputs)), np.nan))).all():
            raise ValueError("the parts of the model do not fit together")
        return model
