"""A trained model: raw columns go in, real units come out."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.messages import counted, listing
from bptorch.model.domain import Domain
from bptorch.model.graph import Graph, evaluate_rows, gradient
from bptorch.model.inputs import Input, add_features
from bptorch.model.operations import Operation
from bptorch.model.part import Layer, Part
from bptorch.model.predictor import Predictor
from bptorch.model.schema import Schema
from bptorch.model.targets import Targets, Task
from bptorch.model.uncertainty import LEVEL, Uncertainty, add_width_factors
from bptorch.model.window import Window


@dataclass(frozen=True, repr=False)
class CoreModel:
    """The four parts of a model, and the arithmetic that joins them.

    Exporting, optimising and reading tables build on this. ``Model`` stands above them, and adds them.
    """

    schema: Schema
    predictor: Predictor
    uncertainty: Uncertainty = field(default_factory=Uncertainty)
    domain: Domain = field(default_factory=Domain)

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
        """One part, on the inputs' plain features."""
        schema = Schema(inputs, targets)
        return cls.of_parts(schema, [Part(members, activation, output, schema.features, targets.steps)])

    @classmethod
    def of_parts(cls, schema: Schema, parts: list[Part]) -> Self:
        return cls(schema, Predictor(parts, classifies=schema.targets.classes is not None))

    @property
    def inputs(self) -> list[Input]:
        return self.schema.inputs

    @property
    def input_names(self) -> list[str]:
        return self.schema.input_names

    @property
    def targets(self) -> Targets:
        return self.schema.targets

    @property
    def task(self) -> Task:
        return self.targets.task

    @property
    def window(self) -> Window | None:
        return self.schema.window

    @property
    def parts(self) -> list[Part]:
        return self.predictor.parts

    @property
    def operations(self) -> list[Operation]:
        """The whole computation, from a row of ``read`` to a row of ``values``."""
        return self.predictor.computation.operations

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
    def at_horizon(self) -> Self:
        """A forecast of the last step alone. Any other model is itself."""
        if (predictor := self.predictor.at_horizon()) is self.predictor:
            return self
        count, residuals = len(self.targets.scale), self.uncertainty.residuals
        uncertainty = Uncertainty(
            None if residuals is None else residuals[:, :count],
            relative=[k for k in self.uncertainty.relative if k < count],
        )
        return replace(self, predictor=predictor, uncertainty=uncertainty)

    def renamed(self, inputs: list[str], targets: list[str]) -> Self:
        return replace(self, schema=self.schema.renamed(inputs, targets))

    def predict(self, data: Any) -> np.ndarray:
        """Class labels or values.

        Args:
            data: A data frame, whose columns are found by name; or an array, (rows, inputs), in the order
                of ``input_names``.

        Returns:
            (rows,) for one target, and (rows, targets) for several. A forecast gives its last step here;
            ``forecast`` and ``values`` give them all.
        """
        return self.answers(self.values(self.schema.read_any(data)))

    def predict_proba(self, data: Any) -> np.ndarray:
        """Class probabilities, (rows, classes), in the order of ``targets.classes``.

        Args:
            data: As for ``predict``.
        """
        if self.targets.classes is None:
            raise InputError("no_probabilities", "Only a model of classes gives probabilities.")
        return self.values(self.schema.read_any(data))

    def predict_interval(self, data: Any, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, each shaped as ``predict``'s result.

        Args:
            data: As for ``predict``.
            level: The fraction of true values that the bounds should hold.
        """
        numbers = self.schema.read_any(data)
        if (bounds := self.bounds(numbers, self.values(numbers), level)) is None:
            raise no_interval(level)
        return self.answers(bounds[0]), self.answers(bounds[1])

    def gradient(self, data: Any) -> np.ndarray:
        """(rows, outputs, inputs): each value's or probability's slope in each input; 0 for a category.

        Args:
            data: As for ``predict``.
        """
        return gradient(self.operations, self.schema.read_any(data))

    def columns(self, data: Any) -> pd.DataFrame:
        """The model's inputs among the data, under the model's names."""
        return self.schema.columns(data)

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """A frame with the inputs' names as numbers, (rows, inputs). A category is its position."""
        return self.schema.read(frame)

    def values(self, rows: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Target values or class probabilities, (rows, outputs), for ``read``'s argument or its result."""
        return evaluate_rows(self.operations, self.read(rows) if isinstance(rows, pd.DataFrame) else rows)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """What ``predict`` returns for these ``values``."""
        if self.targets.classes is not None:
            return np.array(self.targets.classes)[values.argmax(axis=1)]
        return values[:, 0] if (count := len(self.targets.scale)) == 1 else values[:, :count]

    def bounds(self, numbers: np.ndarray, values: np.ndarray, level: float) -> list[np.ndarray] | None:
        """The lower and the upper bounds around the ``values`` of ``read``'s rows, if there are any."""
        if (operations := self.interval_operations(level)) is None:
            return None
        return np.hsplit(evaluate_rows(operations, np.hstack([numbers, values])), 2)

    def margins(self, numbers: np.ndarray, values: np.ndarray, level: float = LEVEL) -> np.ndarray | None:
        """(rows, outputs, 2): how far the ``bounds`` lie below and above the values."""
        if (bounds := self.bounds(numbers, values, level)) is None:
            return None
        return np.stack([values - bounds[0], bounds[1] - values], axis=-1)

    def distances(self, numbers: np.ndarray) -> np.ndarray:
        """Of ``read``'s rows from the training rows. Above 1 is far; all are 0 if that is not known."""
        if (operations := self.distance_operations()) is None:
            return np.zeros(len(numbers))
        return np.sqrt(evaluate_rows(operations, numbers)[:, 0])

    def distance_operations(self) -> list[Operation] | None:
        """From a row of ``read`` to its squared distance."""
        if self.domain.clusters is None:
            return None
        graph = Graph(len(self.inputs))
        self.domain.clusters.add_squared_distance(graph, add_features(graph, self.schema.features))
        return graph.operations

    def interval_operations(self, level: float) -> list[Operation] | None:
        """From a row of ``read``, followed by its ``values``, to its ``bounds``."""
        if (half_widths := self.uncertainty.half_widths(level)) is None:
            return None
        graph = Graph(len(self.inputs) + len(half_widths))
        self.add_bounds(graph, graph.add("take", 0, range(len(self.inputs), graph.width(0))), half_widths)
        return graph.operations

    def add_bounds(self, graph: Graph, values: int, half_widths: np.ndarray) -> int:
        """To a graph whose row begins with the inputs."""
        graph.part = "Interval"
        uncertainty, clusters = self.uncertainty, self.domain.clusters
        levels, zeros = uncertainty.add_levels(graph, values), np.zeros(len(half_widths))
        if not (uncertainty.noise and clusters):
            return uncertainty.add_bounds(graph, levels, graph.add("rescale", levels, zeros, half_widths))
        features = add_features(graph, self.schema.features)
        distance = clusters.add_squared_distance(graph, features)
        factors = add_width_factors(graph, features, levels, distance, uncertainty.noise)
        return uncertainty.add_bounds(graph, levels, graph.add("rescale", factors, half_widths, zeros))


def no_interval(level: float) -> InputError:
    return InputError(
        "no_interval", "A {level:.0%} interval needs a regression with enough validation rows.", level=level
    )
