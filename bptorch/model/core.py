"""A trained model: raw columns go in, real units come out."""

import math
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.messages import Message, counted, listing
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
    """The four components of a model, and the computations that combine them.

    Exporting, optimising and reading tables depend on this class. Its subclass ``Model`` depends on those,
    and offers them as methods.

    Args:
        schema: The columns: the inputs and the targets.
        predictor: The parts, which hold the networks.
        uncertainty: What gives the prediction intervals.
        domain: The applicability domain.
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
        """A model of one part, which reads the inputs' plain features.

        Args:
            inputs: The coding of each input.
            targets: The coding of the targets.
            members: The layers of each network.
            activation: The function of the hidden nodes.
            output: The function of the output nodes.
        """
        schema = Schema(inputs, targets)
        return cls.of_parts(schema, [Part(members, activation, output, schema.features, targets.steps)])

    @classmethod
    def of_parts(cls, schema: Schema, parts: list[Part]) -> Self:
        """A model with no prediction intervals and no applicability domain.

        Args:
            schema: The inputs and the targets.
            parts: The parts of the blend, each with its stacking weight.
        """
        return cls(schema, Predictor(parts, schema.targets.classes is not None, bounds=schema.targets.bounds))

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
        """The hidden nodes' function in the first part, which always has networks."""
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
        """The model that forecasts only the last step. Any other kind of model is returned as it is."""
        if (predictor := self.predictor.at_horizon()) is self.predictor:
            return self
        count = len(self.targets.scale)
        residuals = self.uncertainty.residuals
        uncertainty = Uncertainty(
            None if residuals is None else residuals[:, :count],
            relative=[k for k in self.uncertainty.relative if k < count],
        )
        return replace(self, predictor=predictor, uncertainty=uncertainty)

    def renamed(self, inputs: list[str], targets: list[str]) -> Self:
        """The same model with other names for its columns.

        Args:
            inputs: A name for each input, in the order of ``input_names``.
            targets: A name for each target.
        """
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
        values = self.values(self.schema.read_any(data))
        for message, _ in self.crossings(values):
            warnings.warn(message, stacklevel=2)
        return self.answers(values)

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
            raise InputError(no_interval(self, level))
        return self.answers(bounds[0]), self.answers(bounds[1])

    def gradient(self, data: Any) -> np.ndarray:
        """The derivative of each value or probability with respect to each input.

        Args:
            data: As for ``predict``.

        Returns:
            (rows, outputs, inputs). The derivative is 0 for a categorical input.
        """
        return gradient(self.operations, self.schema.read_any(data))

    def columns(self, data: Any) -> pd.DataFrame:
        """The model's inputs among the data, under the model's names.

        Args:
            data: As for ``predict``.
        """
        return self.schema.columns(data)

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """The inputs as numbers, (rows, inputs). A category becomes its position among the categories.

        Args:
            frame: A data frame with the inputs' exact names, as ``columns`` returns it.
        """
        return self.schema.read(frame)

    def values(self, rows: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Target values or class probabilities, (rows, outputs).

        Args:
            rows: A data frame with the inputs' exact names, or the result of ``read``.
        """
        return evaluate_rows(self.operations, self.read(rows) if isinstance(rows, pd.DataFrame) else rows)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Class labels or target values, shaped as ``predict`` returns them.

        Args:
            values: The result of ``values``, (rows, outputs).
        """
        if self.targets.classes is not None:
            return np.array(self.targets.classes)[values.argmax(axis=1)]
        return values[:, 0] if (count := len(self.targets.scale)) == 1 else values[:, :count]

    def crossings(self, values: np.ndarray) -> list[tuple[Message, np.ndarray]]:
        """A note for each limit, zero or 100%, that values pass where no training row did; and their rows.

        Args:
            values: The result of ``values``, (rows, outputs).
        """
        return [
            (Message("limit_crossed", "In {rows:#row}, {problem}.", rows=rows.sum(), problem=phrase), rows)
            for target, side, limit, phrase in self.targets.natural_limits
            if (rows := side * (values[:, target] - limit) > 0).any()
        ]

    @property
    def cautions(self) -> list[Message]:
        """What to remember whenever the model is used."""
        if not (names := [self.targets.names[target] for target in self.targets.no_skill]):
            return []
        template = "These inputs predict {targets} hardly better than {rival} does."
        rival = "its mean" if self.targets.classes is None else "chance"
        return [Message("no_skill", template, targets=names, rival=rival, warning=True)]

    def bounds(self, numbers: np.ndarray, values: np.ndarray, level: float) -> list[np.ndarray] | None:
        """The lower and the upper bounds by conformal prediction, or None if there is no such interval.

        Args:
            numbers: The result of ``read``, (rows, inputs).
            values: The result of ``values`` for the same rows, (rows, outputs).
            level: The fraction of true values that the bounds should hold.
        """
        if (operations := self.interval_operations(level)) is None:
            return None
        return np.hsplit(evaluate_rows(operations, np.hstack([numbers, values])), 2)

    def margins(self, numbers: np.ndarray, values: np.ndarray, level: float = LEVEL) -> np.ndarray | None:
        """(rows, outputs, 2): how far the ``bounds`` lie below and above the values. None without bounds.

        Args:
            numbers: The result of ``read``, (rows, inputs).
            values: The result of ``values`` for the same rows, (rows, outputs).
            level: The fraction of true values that the bounds should hold.
        """
        if (bounds := self.bounds(numbers, values, level)) is None:
            return None
        return np.stack([values - bounds[0], bounds[1] - values], axis=-1)

    def distances(self, numbers: np.ndarray) -> np.ndarray:
        """Each row's distance from the training rows. Above 1 is far. All are 0 if the model cannot tell.

        Args:
            numbers: The result of ``read``, (rows, inputs).
        """
        if (operations := self.distance_operations()) is None:
            return np.zeros(len(numbers))
        return np.sqrt(evaluate_rows(operations, numbers)[:, 0])

    def distance_operations(self) -> list[Operation] | None:
        """The operations from a row of ``read`` to its squared distance, or None if there are none."""
        if self.domain.clusters is None:
            return None
        graph = Graph(len(self.inputs))
        self.domain.clusters.add_squared_distance(graph, add_features(graph, self.schema.features))
        return graph.operations

    def interval_operations(self, level: float) -> list[Operation] | None:
        """The operations from a row of ``read``, followed by its ``values``, to its ``bounds``.

        Args:
            level: The fraction of true values that the bounds should hold.
        """
        if (half_widths := self.uncertainty.half_widths(level)) is None:
            return None
        graph = Graph(len(self.inputs) + len(half_widths))
        self.add_bounds(graph, graph.add("take", 0, range(len(self.inputs), graph.width(0))), half_widths)
        return graph.operations

    def add_bounds(self, graph: Graph, values: int, half_widths: np.ndarray) -> int:
        """Add the operations that give the bounds, and return the position of the last.

        Args:
            graph: A graph whose row begins with the inputs.
            values: The position of the operation that gives the target values.
            half_widths: The result of ``uncertainty.half_widths``.
        """
        graph.part = "Interval"
        uncertainty = self.uncertainty
        clusters = self.domain.clusters
        levels = uncertainty.add_levels(graph, values)
        zeros = np.zeros(len(half_widths))
        if uncertainty.noise and clusters:
            features = add_features(graph, self.schema.features)
            distance = clusters.add_squared_distance(graph, features)
            factors = add_width_factors(graph, features, levels, distance, uncertainty.noise)
            widths = graph.add("rescale", factors, half_widths, zeros)
        else:
            widths = graph.add("rescale", levels, zeros, half_widths)
        ends = uncertainty.add_bounds(graph, levels, widths)
        limits = self.targets.bounds
        return graph.add("clip", ends, *np.transpose(limits * 2)) if limits else ends


def no_interval(model: CoreModel, level: float) -> Message:
    """Why the model has no interval of this level."""
    if model.targets.classes is not None:
        return Message("no_interval", "A model of classes gives probabilities, and no interval.")
    if model.uncertainty.residuals is None:
        return Message("no_interval", "This model has no interval, as it was made without validation rows.")
    return Message(
        "no_interval",
        "A {percent:g}% interval needs {needed:#validation row}, and this model had {rows}. "
        "Choose a lower level.",
        percent=100 * level,
        needed=math.ceil(round(level / (1 - level), 6)),
        rows=int(model.uncertainty.residual_counts.min()),
    )
