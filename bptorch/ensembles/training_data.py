"""The encoded training rows that networks read, and the conversion of trained weights into a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch

from bptorch.data.bounds import bound_notes, kept_bounds, target_bounds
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
_TIME_BLOCKS = 4  # shorter blocks lie so near training rows that their errors are too optimistic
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
    centres: np.ndarray | None = None  # (features,): x is (features - centres) times the gains
    gains: np.ndarray | None = None  # (features,), or (features, features)

    @classmethod
    def of(cls, dataset: Dataset, settings: FitSettings, schema: Schema | None = None) -> Self:
        """The dataset's training rows. The columns' scaling is fitted to them, unless a ``schema`` has it."""
        rows = dataset.rows("train")
        output = _output_function(dataset.task, settings)
        clean = CleanRows.of(dataset, rows, settings.model.guard)
        schema = (
            _widened(schema, dataset, clean)
            if schema
            else _fitted_schema(dataset, clean, output, settings.model)
        )
        if not any(schema.features):
            raise InputError(
                "no_varying_input",
                "No input changes in the training rows, so there is nothing to learn from.",
            )
        double = settings.trainer.double or any(solver.double for solver in solvers_of(settings))
        numbers = schema.read(clean.inputs)
        truth = schema.targets.values(clean.targets)
        x = encode_rows(schema.features, numbers, np.float64 if double else np.float32)

        # Rows that an earlier fit trained on form a separate fold, which no member validates on.
        new = np.isin(rows, dataset.new_rows)
        folds = np.zeros(len(rows), np.int64)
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
            notes=clean.notes + bound_notes(schema.targets),
            seen_count=int((~new).sum()),
        )

    @property
    def classifies(self) -> bool:
        return self.schema.targets.classes is not None

    @property
    def scored_groups(self) -> np.ndarray:
        """The groups of which the intervals are for a new one. They hold whole ``groups``."""
        dataset = self.dataset
        return dataset.as_scored.groups_of(dataset.rows("train")) if dataset.relation else self.groups

    @property
    def folds_cut_groups(self) -> bool:
        """Whether the folds may cut the ``scored_groups``."""
        return bool(self.scored_groups.max() < self.groups.max())

    @property
    def cells(self) -> pd.DataFrame:
        """The inputs as the table has them, outliers included."""
        return self.dataset.inputs.iloc[self.dataset.rows("train")]

    @property
    def weighted_numbers(self) -> np.ndarray:
        """The ``numbers`` of the rows whose weight is above zero."""
        return self.numbers if self.weights.all() else self.numbers[self.weights > 0]

    @property
    def can_validate(self) -> bool:
        return len(self.x) - self.seen_count >= FEWEST_ROWS_FOR_FOLDS

    @property
    def fold_count(self) -> int:
        """The number of folds that members can validate on."""
        return int(self.folds.max()) + 1 - bool(self.seen_count)

    def scaled_sse(self, sse: float) -> float:
        """Convert a Σ(t - O)² to the objective's units, counting jittered copies and avoiding overflow."""
        unit = max(self.schema.targets.scale)
        return sse / unit / unit * (len(self.x) // len(self.truth))

    def jittered(self, scale: float, seed: int) -> Self:
        """Copies of the rows with Gaussian noise on the features, which smooths the fit.

        ``scale`` is in standard deviations of each feature. A copy keeps its row's fold.
        """
        if not scale:
            return self
        x, t, folds, weights = (
            np.concatenate([part] * jitter_copies(len(self.x)))
            for part in (self.x, self.t, self.folds, self.weights)
        )
        x += scale * self.x.std(axis=0) * np.random.default_rng([seed, 4]).standard_normal(x.shape, x.dtype)
        return replace(self, x=x, t=t, folds=folds, weights=weights)

    def objective(self, members: int, validates: bool, dtype: torch.dtype) -> Objective:
        indices = torch.arange(members)
        units = np.array(self.schema.targets.scale) / max(self.schema.targets.scale)
        x, t, scale, weights = (
            torch.from_numpy(np.ascontiguousarray(array)).to(dtype)
            for array in (self.x, self.t, units, self.weights)
        )
        folds = indices % self.fold_count if validates else torch.full_like(indices, NO_FOLD)
        return Objective(x, t, scale, torch.from_numpy(self.folds), folds, indices, members, weights)

    def model(self, members: list[list[Layer]]) -> Model:
        return Model.of_parts(self.schema, [self.part_with(members)])

    def part_with(self, members: list[list[Layer]]) -> Part:
        """The part with these members. The centres and gains of ``x`` are folded into their first layers."""
        if self.gains is None or self.centres is None:
            return replace(self.part, members=members)
        folded = []
        for first, *rest in members:
            # The bias is computed from the rounded weights, so it compensates for their rounding.
            scaled = first.after(self.gains).astype(first.weight.dtype)
            centred = scaled.after(np.ones(len(self.centres)), -self.centres)
            folded.append([centred.astype(first.weight.dtype), *rest])
        return replace(self.part, members=folded)

    def out_of_fold(self, members: list[list[Layer]], folds: list[int]) -> np.ndarray:
        """Each row's values from the members that did not train on it, or NaN."""
        values = np.full(self.truth.shape, np.nan)
        for fold in set(folds):
            rows = np.flatnonzero(self.folds == fold)
            validating = [member for member, held_out in zip(members, folds, strict=True) if held_out == fold]
            part = replace(self.part, members=validating)
            for chunk in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
                values[chunk] = part.values(self.x[chunk].astype(float))
        return as_probabilities(values) if self.classifies else values

    @property
    def measure(self) -> str:
        """The name of what ``error`` gives."""
        if self.classifies:
            return "validation RMSE of the class probabilities"
        if self.truth.shape[1] > 1:
            return "validation RMSE, each target in units of its standard deviation"
        return "validation RMSE"

    @cached_property
    def spreads(self) -> np.ndarray:
        """Each target's scale. Errors are divided by it, so that those of several targets can be added."""
        if self.classifies:
            return np.ones(1)
        return np.array(Targets.of_numbers(pd.DataFrame(self.truth), "linear").scale)

    def error(self, values: np.ndarray) -> float:
        """The weighted RMSE by which out-of-fold values are compared. It is infinite if there are none."""
        scale = self.spreads
        residuals = (values - self.truth) / scale
        weights = self.weights[:, None] * ~np.isnan(residuals)
        if not weights.any():
            return np.inf
        error = np.sqrt(np.nansum(weights * np.square(residuals)) / weights.sum())
        return float(error * (scale[0] if len(scale) == 1 else 1))


def _output_function(task: Task, settings: FitSettings) -> str:
    output = settings.model.output
    possible = solver_class(settings).outputs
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
    inputs = fit_inputs(
        clean.inputs, settings.scale, dataset.dates, dataset.units, settings.guard, dataset.codes
    )
    if dataset.task == "regression":
        targets = Targets.of_numbers(clean.targets, output, settings.scale)
        units = [dataset.units.get(name, "") for name in targets.names]
        targets = replace(
            targets,
            units=units,
            measured=_ranges(clean.targets),
            bounds=target_bounds(dataset, clean.targets),
            missing=[dataset.codes.get(name, []) for name in targets.names],
        )
        return Schema(inputs, targets)
    targets = Targets.of_classes(clean.targets.iloc[:, 0], output)
    joint = {
        name: {label: labels[label] for label in targets.classes or []}
        for name, labels in (dataset.joint or {}).items()
    }
    return Schema(inputs, replace(targets, joint=joint or None))


def _widened(schema: Schema, dataset: Dataset, clean: CleanRows) -> Schema:
    """The same scaling, with ranges that also cover these rows."""
    targets = replace(schema.targets, no_skill=[])
    if targets.classes is None:
        earlier = np.reshape(targets.measured or [], (len(targets.names), -1)).T
        both = pd.concat([clean.targets, pd.DataFrame(earlier, columns=clean.targets.columns)])
        missing = [
            sorted({*old, *dataset.codes.get(name, [])})
            for name, old in zip(targets.names, targets.missing or [[]] * len(targets.names), strict=True)
        ]
        bounds = kept_bounds(dataset, clean.targets, targets.bounds)
        targets = replace(targets, measured=_ranges(both), bounds=bounds, missing=missing)
    inputs = [
        widened(item, clean.inputs[item.name], dataset.codes.get(item.name, [])) for item in schema.inputs
    ]
    return Schema(inputs, targets)


def _ranges(targets: pd.DataFrame) -> list[list[float]]:
    values = targets.to_numpy(float)
    return np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)]).T.tolist()
