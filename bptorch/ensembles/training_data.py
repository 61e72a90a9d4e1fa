"""Training rows as a network sees them, and the way back from its weights to a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch

from bptorch.data.cleaning import CleanRows
from bptorch.data.dataset import Dataset
from bptorch.data.splits import folds_of
from bptorch.errors import InputError
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.inputs import encode_rows, fit_inputs, widened
from bptorch.model.part import Layer, Part
from bptorch.model.predictor import as_probabilities
from bptorch.model.schema import Schema
from bptorch.model.targets import Targets, Task
from bptorch.settings import FitSettings, ModelSettings
from bptorch.solvers.objective import NO_FOLD, Objective
from bptorch.solvers.registry import solver_class, solvers_of

FOLDS = 8
_TIME_BLOCKS = 4  # shorter ones lie so near their neighbours that their errors flatter
FEWEST_ROWS_FOR_FOLDS = 6
_JITTERED_ROWS = 4_000
_CHUNK_ROWS = 2_048


def jitter_copies(rows: int) -> int:
    return min(max(_JITTERED_ROWS // rows, 2), 32)


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    schema: Schema
    part: Part  # with its features and results, and no members yet
    numbers: np.ndarray  # (rows, inputs), as ``Schema.read`` gives them
    truth: np.ndarray  # (rows, outputs): the targets in their own units; NaN if unknown; one-hot for classes
    x: np.ndarray  # (rows, features)
    t: np.ndarray  # (rows, outputs)
    folds: np.ndarray  # (rows,)
    groups: np.ndarray  # (rows,)
    weights: np.ndarray  # (rows,)
    notes: list[Message]
    seen_count: int = 0  # rows that an earlier fit has trained on
    centres: np.ndarray | None = None  # x is the features less these,
    gains: np.ndarray | None = None  # times these: (features,), or (features, features)

    @classmethod
    def of(cls, dataset: Dataset, settings: FitSettings, schema: Schema | None = None) -> Self:
        """The dataset's training rows. The columns' scaling is fitted to them, unless a ``schema`` has it."""
        rows = dataset.rows("train")
        output = _output_function(dataset.task, settings)
        clean = CleanRows.of(dataset, rows, settings.model.guard)
        schema = _widened(schema, clean) if schema else _fitted_schema(dataset, clean, output, settings.model)
        if not any(schema.features):
            raise InputError(
                "no_varying_input",
                "No input changes in the training rows, so there is nothing to learn from.",
            )
        double = settings.trainer.double or any(solver.double for solver in solvers_of(settings))
        numbers, truth = schema.read(clean.inputs), schema.targets.values(clean.targets)
        x = encode_rows(schema.features, numbers, np.float64 if double else np.float32)

        # Rows that were seen before lie in a fold of their own, which no member validates on.
        new, folds = np.isin(rows, dataset.new_rows), np.zeros(len(rows), np.int64)
        if new.any():
            most = FOLDS if dataset.times is None or dataset.residual else _TIME_BLOCKS
            classes = truth[new].argmax(axis=1) if dataset.task == "classification" else None
            folds[new] = folds_of(dataset, rows[new], most, settings.seed, classes)
            folds[~new] = folds.max() + 1
        return cls(
            dataset=dataset,
            schema=schema,
            part=Part([], settings.model.activation, output, schema.features, schema.targets.steps),
            numbers=numbers,
            truth=truth,
            x=x,
            t=schema.targets.encode(truth).astype(x.dtype),
            folds=folds,
            groups=dataset.groups_of(rows),
            weights=clean.weights,
            notes=clean.notes,
            seen_count=int((~new).sum()),
        )

    @property
    def classifies(self) -> bool:
        return self.schema.targets.classes is not None

    @property
    def cells(self) -> pd.DataFrame:
        """The inputs as the table has them, outliers included."""
        return self.dataset.inputs.iloc[self.dataset.rows("train")]

    @property
    def weighted_numbers(self) -> np.ndarray:
        """The ``numbers`` of the rows that count."""
        return self.numbers if self.weights.all() else self.numbers[self.weights > 0]

    @property
    def can_validate(self) -> bool:
        return len(self.x) - self.seen_count >= FEWEST_ROWS_FOR_FOLDS

    @property
    def fold_count(self) -> int:
        """Those that can be validated on."""
        return int(self.folds.max()) + 1 - bool(self.seen_count)

    def scaled_sse(self, sse: float) -> float:
        """A Σ(t - O)² as the objective measures it: over jitter's copies, and safe from overflow."""
        unit = max(self.schema.targets.scale)
        return sse / unit / unit * (len(self.x) // len(self.truth))

    def jittered(self, spread: float, seed: int) -> Self:
        """Copies of the rows with noisy features, which smooth the fit. A copy keeps its row's fold."""
        if not spread:
            return self
        x, t, folds, weights = (
            np.concatenate([part] * jitter_copies(len(self.x)))
            for part in (self.x, self.t, self.folds, self.weights)
        )
        x += spread * self.x.std(axis=0) * np.random.default_rng([seed, 4]).standard_normal(x.shape, x.dtype)
        return replace(self, x=x, t=t, folds=folds, weights=weights)

    def objective(self, members: int, validates: bool, dtype: torch.dtype) -> Objective:
        numbers = torch.arange(members)
        units = np.array(self.schema.targets.scale) / max(self.schema.targets.scale)
        x, t, scale, weights = (
            torch.from_numpy(np.ascontiguousarray(array)).to(dtype)
            for array in (self.x, self.t, units, self.weights)
        )
        folds = numbers % self.fold_count if validates else torch.full_like(numbers, NO_FOLD)
        return Objective(x, t, scale, torch.from_numpy(self.folds), folds, numbers, members, weights)

    def model(self, members: list[list[Layer]]) -> Model:
        return Model.of_parts(self.schema, [self.part_with(members)])

    def part_with(self, members: list[list[Layer]]) -> Part:
        """From members that read ``x`` to those that read the features themselves."""
        if self.gains is None or self.centres is None:
            return replace(self.part, members=members)
        folded = []
        for first, *rest in members:
            # The bias makes up for the weights as they are stored, with their rounding.
            scaled = first.after(self.gains).astype(first.weight.dtype)
            centred = scaled.after(np.ones(len(self.centres)), -self.centres)
            folded.append([centred.astype(first.weight.dtype), *rest])
        return replace(self.part, members=folded)

    def out_of_fold(self, members: list[list[Layer]], folds: list[int]) -> np.ndarray:
        """Each row's values from the members that did not train on it, or NaN."""
        values = np.full(self.truth.shape, np.nan)
        for fold in set(folds):
            rows = np.flatnonzero(self.folds == fold)
            blind = [member for member, held_out in zip(members, folds, strict=True) if held_out == fold]
            part = replace(self.part, members=blind)
            for chunk in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
                values[chunk] = part.values(self.x[chunk].astype(float))
        return as_probabilities(values) if self.classifies else values

    @property
    def measure(self) -> str:
        """The name of what ``error`` gives."""
        if self.classifies:
            return "validation RMSE of the class probabilities"
        if self.truth.shape[1] > 1:
            return "validation RMSE, each target in units of its spread"
        return "validation RMSE"

    @cached_property
    def spreads(self) -> np.ndarray:
        """What the targets' errors are divided by, so that they can be added."""
        if self.classifies:
            return np.ones(1)
        return np.array(Targets.of_numbers(pd.DataFrame(self.truth), "linear").scale)

    def error(self, values: np.ndarray) -> float:
        """One figure by which to compare out-of-fold values. It is infinite if there are none."""
        scale = self.spreads
        misses = (values - self.truth) / scale
        weights = self.weights[:, None] * ~np.isnan(misses)
        if not weights.any():
            return np.inf
        error = np.sqrt(np.nansum(weights * np.square(misses)) / weights.sum())
        return float(error * (scale[0] if len(scale) == 1 else 1))


def _output_function(task: Task, settings: FitSettings) -> str:
    output, possible = settings.model.output, solver_class(settings).outputs
    if output == "auto":
        return "softmax" if task == "classification" and "softmax" in possible else "linear"
    if output == "softmax" and task == "regression":
        raise InputError(
            "softmax_for_quantity",
            "model.output=softmax is for classes, and this target is a quantity.",
            overrides=[{"model.output": "auto"}],
        )
    if output not in possible:
        raise InputError(
            "output_for_other_solver",
            "solver={solver} needs a {possible} output layer, not {output}.",
            solver=settings.solver.name,
            possible=" or ".join(possible),
            output=output,
            overrides=[{"model.output": "auto"}],
        )
    return output


def _fitted_schema(dataset: Dataset, clean: CleanRows, output: str, settings: ModelSettings) -> Schema:
    inputs = fit_inputs(clean.inputs, settings.scale, dataset.dates, dataset.units, codes=settings.guard)
    if dataset.task == "regression":
        targets = Targets.of_numbers(clean.targets, output, settings.scale)
        units = [dataset.units.get(name, "") for name in targets.names]
        return Schema(inputs, replace(targets, units=units, measured=_ranges(clean.targets)))
    targets = Targets.of_classes(clean.targets.iloc[:, 0], output)
    joint = {
        name: {label: labels[label] for label in targets.classes or []}
        for name, labels in (dataset.joint or {}).items()
    }
    return Schema(inputs, replace(targets, joint=joint or None))


def _widened(schema: Schema, clean: CleanRows) -> Schema:
    """The same scaling, with ranges that hold these rows too."""
    targets = schema.targets
    if targets.classes is None:
        earlier = np.reshape(targets.measured or [], (len(targets.names), -1)).T
        both = pd.concat([clean.targets, pd.DataFrame(earlier, columns=clean.targets.columns)])
        targets = replace(targets, measured=_ranges(both))
    return Schema([widened(item, clean.inputs[item.name]) for item in schema.inputs], targets)


def _ranges(targets: pd.DataFrame) -> list[list[float]]:
    values = targets.to_numpy(float)
    return np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)]).T.tolist()
