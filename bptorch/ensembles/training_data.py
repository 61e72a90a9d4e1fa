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
from bptorch.forecast.corrections import Corrections, corrections
from bptorch.model.constraints import LinearConstraints
from bptorch.model.core import SMALLEST_SCORE, Model
from bptorch.model.inputs import encode_rows, fit_inputs, read_rows, widened
from bptorch.model.operations import FUNCTIONS
from bptorch.model.part import Layer, Part
from bptorch.model.seen_rows import SeenRows
from bptorch.model.targets import Targets, Task
from bptorch.settings import FitSettings
from bptorch.solvers.objective import NO_FOLD, Objective
from bptorch.solvers.registry import solvers_of

FOLDS = 8
_TIME_BLOCKS = 4  # shorter ones lie so near their neighbours that their errors flatter
FEWEST_ROWS_FOR_FOLDS = 6
_JITTERED_ROWS = 4_000
_CHUNK_ROWS = 2_048


def jitter_copies(rows: int) -> int:
    return min(max(_JITTERED_ROWS // rows, 2), 32)


def output_function(task: Task, settings: FitSettings) -> str:
    output, possible = settings.model.output, solvers_of(settings)[0].outputs
    if output == "auto":
        return "softmax" if task == "classification" and "softmax" in possible else "linear"
    if output == "softmax" and task == "regression":
        raise InputError("model.output=softmax is for classes, and this target is a quantity.")
    if output not in possible:
        raise InputError(
            f"solver={settings.solver.name} needs a {' or '.join(possible)} output layer, not {output}."
        )
    return output


def _ranges(targets: pd.DataFrame) -> list[list[float]]:
    return targets.astype(float).agg(["min", "max"]).fillna(0).T.to_numpy().tolist()


def _summarised(coding: Model, start: Model | None, numbers: np.ndarray, cells: pd.DataFrame) -> Model:
    """With where the rows lie, and which they are. Those that a ``start`` has learnt still count."""
    inputs = coding.inputs
    learnt = start.learnt if start else SeenRows.empty(inputs)  # unknown rows must not pass for new ones
    coding = replace(coding, learnt=learnt and learnt.with_rows(inputs, cells))
    if start and start.region:
        features = encode_rows([item.features for item in inputs], numbers[:: 1 + len(numbers) // 5_000])
        coding = replace(coding, region=start.region.widened(features))
    if start and start.limits:
        return replace(coding, limits=start.limits.widened(start.inputs, inputs, numbers))
    return replace(coding, limits=LinearConstraints.fit(inputs, numbers))


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    numbers: np.ndarray  # (rows, inputs), as ``Model.read`` gives them
    truth: np.ndarray  # (rows, outputs): the targets in their own units; NaN if unknown; one-hot for classes
    coding: Model  # with no networks yet
    x: np.ndarray  # (rows, features)
    t: np.ndarray  # (rows, outputs)
    folds: np.ndarray  # (rows,)
    groups: np.ndarray  # (rows,)
    weights: np.ndarray  # (rows,)
    notes: list[str]
    learnt: int = 0  # the rows that a start has learnt before
    centres: np.ndarray | None = None  # x is the features less these,
    gains: np.ndarray | None = None  # times these: (features,), or (features, features)

    @classmethod
    def of(cls, dataset: Dataset, settings: FitSettings) -> Self:
        if dataset.window and not isinstance(dataset, Corrections):
            dataset = corrections(dataset, settings)
        rows, task, window = dataset.rows("train"), dataset.task, dataset.window
        output, scale, guard = output_function(task, settings), settings.model.scale, settings.model.guard
        inputs, targets, weights, notes = CleanRows.of(dataset, rows, guard)
        coded = fit_inputs(inputs, scale, dataset.dates, dataset.units, codes=guard and not window)
        if start := dataset.start:
            coded = [widened(item, inputs[item.name]) for item in start.inputs]
        if not any(item.features for item in coded):
            raise InputError("No input changes in the training rows, so there is nothing to learn from.")
        double = settings.trainer.double or any(solver.double for solver in solvers_of(settings))
        numbers = read_rows(coded, inputs)
        x = encode_rows([item.features for item in coded], numbers, np.float64 if double else np.float32)
        classes = None
        if task == "classification":
            scaling = start.targets if start else Targets.of_classes(targets.iloc[:, 0], output)
            if dataset.joint and not start:
                joint = {
                    name: {one: own[one] for one in scaling.classes or []}
                    for name, own in dataset.joint.items()
                }
                scaling = replace(scaling, joint=joint)
            truth = scaling.values(targets)
            classes = truth.argmax(axis=1)
        else:
            truth = targets.to_numpy(dtype=float)
            scaling = Targets.of_numbers(targets, output, scale)
            units = [dataset.units.get(name, "") for name in scaling.names]
            if start:
                earlier = pd.DataFrame(
                    np.reshape(start.targets.measured or [], (len(units), -1)).T, columns=targets.columns
                )
                scaling = replace(start.targets, measured=_ranges(pd.concat([targets, earlier])))
            else:
                scaling = replace(scaling, units=units, measured=None if window else _ranges(targets))
        coding = replace(Model.plain(coded, scaling, [], settings.model.activation, output), window=window)
        if window is None:
            coding = _summarised(
                coding, start, numbers if weights.all() else numbers[weights > 0], dataset.inputs.iloc[rows]
            )
        # Rows that the start has learnt lie in a fold of their own, which no member validates on.
        new, folds = np.isin(rows, dataset.new_rows), np.zeros(len(rows), np.int64)
        if new.any():
            most = FOLDS if dataset.times is None else _TIME_BLOCKS
            folds[new] = folds_of(
                dataset, rows[new], most, settings.seed, None if classes is None else classes[new]
            )
            folds[~new] = folds.max() + 1
        t, groups = scaling.encode(truth).astype(x.dtype), dataset.groups_of(rows)
        return cls(dataset, numbers, truth, coding, x, t, folds, groups, weights, notes, int((~new).sum()))

    @property
    def can_validate(self) -> bool:
        return len(self.x) - self.learnt >= FEWEST_ROWS_FOR_FOLDS

    @property
    def fold_count(self) -> int:
        """Those that can be validated on."""
        return int(self.folds.max()) + 1 - bool(self.learnt)

    def layer_sizes(self, settings: FitSettings) -> list[int]:
        (rows, inputs), outputs = self.x.shape, self.t.shape[1]
        return [inputs, *solvers_of(settings)[0].hidden_sizes(settings.model, inputs, outputs, rows), outputs]

    def scaled_sse(self, sse: float) -> float:
        """A Σ(t - O)² as the objective measures it: over jitter's copies, and safe from overflow."""
        unit = max(self.coding.targets.scale)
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
        units = np.array(self.coding.targets.scale) / max(self.coding.targets.scale)
        x, t, scale, weights = (
            torch.from_numpy(np.ascontiguousarray(array)).to(dtype)
            for array in (self.x, self.t, units, self.weights)
        )
        folds = numbers % self.fold_count if validates else torch.full_like(numbers, NO_FOLD)
        return Objective(x, t, scale, torch.from_numpy(self.folds), folds, numbers, members, weights)

    def model(self, members: list[list[Layer]]) -> Model:
        return replace(self.coding, parts=[self.part(members)])

    def part(self, members: list[list[Layer]]) -> Part:
        """From members that read ``x`` to those that read the features themselves."""

        def unfolded(weight: np.ndarray, bias: np.ndarray) -> Layer:
            if (gains := self.gains) is None:
                return Layer(weight, bias)
            weight = (weight * gains if gains.ndim == 1 else weight @ gains.T).astype(weight.dtype)
            return Layer(weight, (bias - weight @ self.centres).astype(bias.dtype))

        members = [[unfolded(*first), *rest] for first, *rest in members]
        return replace(self.coding.parts[0], members=members)

    def out_of_fold(self, members: list[list[Layer]], folds: list[int]) -> np.ndarray:
        """Each row's values from the members that did not learn it, or NaN."""
        values = np.full(self.truth.shape, np.nan)
        for fold in set(folds):
            rows = np.flatnonzero(self.folds == fold)
            judges = [member for member, own in zip(members, folds, strict=True) if own == fold]
            part = replace(self.coding.parts[0], members=judges)
            for some in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
                values[some] = part.values(self.x[some].astype(float))
        if self.coding.task == "classification":
            values = FUNCTIONS["normalise"](values.clip(SMALLEST_SCORE, 1))
        return values

    @property
    def measure(self) -> str:
        """The name of what ``error`` gives."""
        if self.coding.task == "classification":
            return "validation RMSE of the class probabilities"
        return "validation RMSE" + ", each target in units of its spread" * (self.truth.shape[1] > 1)

    @cached_property
    def spreads(self) -> np.ndarray:
        """What the targets' errors are divided by, so that they can be added."""
        if self.coding.task == "classification":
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
