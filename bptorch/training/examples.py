"""Training rows as a network sees them, and the way back from its weights to a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch

from bptorch.data.splits import assign_folds
from bptorch.errors import InputError
from bptorch.model.coding import Targets, Task, encode_inputs, fit_inputs
from bptorch.model.fitted import Layer, Model, Window
from bptorch.settings import FitSettings
from bptorch.solvers.problem import NO_FOLD, Problem
from bptorch.structure.ridge import ridge_layer

FOLDS = 8
FEWEST_ROWS_FOR_FOLDS = 6
_JITTERED_ROWS = 4_000


def jitter_copies(rows: int) -> int:
    return min(max(_JITTERED_ROWS // rows, 2), 32)


def output_function(task: Task, settings: FitSettings) -> str:
    output, direct = settings.model.output, settings.solver.name == "direct"
    if output == "auto":
        return "softmax" if task == "classification" and not direct else "linear"
    if output == "softmax" and task == "regression":
        raise InputError("model.output=softmax is for classes, and this target is a quantity.")
    if direct and output != "linear":
        raise InputError(
            f"solver=direct solves a linear output layer, so it cannot take model.output={output}."
        )
    return output


def _trend(x: np.ndarray, truth: np.ndarray) -> Layer:
    size = np.abs(truth).max(axis=0).clip(1e-300)
    weight, bias = ridge_layer(x, truth / size)
    return Layer(weight * size[:, None], bias * size)


@dataclass(frozen=True)
class Examples:
    frame: pd.DataFrame  # the inputs as they were given
    truth: np.ndarray  # (rows, outputs): the targets in their own units; one-hot for classes
    blank: Model  # the coding of the columns, with no networks yet
    x: np.ndarray  # (rows, features)
    t: np.ndarray  # (rows, outputs)
    folds: np.ndarray  # (rows,)

    @classmethod
    def of(
        cls,
        inputs: pd.DataFrame,
        targets: pd.DataFrame,
        task: Task,
        settings: FitSettings,
        window: Window | None,
    ) -> Self:
        output, scale = output_function(task, settings), settings.model.scale
        coded = fit_inputs(inputs, scale)
        single = settings.solver.name in ("bp", "iga") and not settings.trainer.double
        x = encode_inputs(coded, inputs, np.float32 if single else np.float64)
        classes, trend = None, None
        if task == "classification":
            coding = Targets.of_classes(targets.iloc[:, 0], output)
            truth = rest = coding.values(targets)
            classes = truth.argmax(axis=1)
        else:
            truth = rest = targets.to_numpy(dtype=float)
            if window is not None:
                trend = _trend(x, truth)
                rest = truth - x @ trend.weight.T - trend.bias
            coding = Targets.of_numbers(pd.DataFrame(rest, columns=targets.columns), output, scale)
        blank = Model(coded, coding, [], settings.model.activation, output, trend, window)
        folds = assign_folds(
            len(x), min(FOLDS, len(x)), settings.seed, classes, contiguous=window is not None
        )
        return cls(inputs, truth, blank, x, coding.encode(rest).astype(x.dtype), folds)

    @property
    def can_validate(self) -> bool:
        return len(self.x) >= FEWEST_ROWS_FOR_FOLDS

    @property
    def unit(self) -> float:
        """What a problem's Σ(t - O)² is measured in the square of, so that it cannot overflow."""
        return max(self.blank.targets.scale)

    def jittered(self, spread: float, seed: int) -> Self:
        """Copies of the rows with noisy features, which smooth the fit. A copy keeps its row's fold."""
        if not spread:
            return self
        x, t, folds = (
            np.concatenate([part] * jitter_copies(len(self.x))) for part in (self.x, self.t, self.folds)
        )
        x += spread * self.x.std(axis=0) * np.random.default_rng([seed, 4]).standard_normal(x.shape, x.dtype)
        return replace(self, x=x, t=t, folds=folds)

    def problem(self, members: int, validates: bool, dtype: torch.dtype) -> Problem:
        numbers = torch.arange(members)
        x, t, scale = (
            torch.from_numpy(np.ascontiguousarray(array)).to(dtype)
            for array in (self.x, self.t, np.array(self.blank.targets.scale) / self.unit)
        )
        folds = numbers % (int(self.folds.max()) + 1) if validates else torch.full_like(numbers, NO_FOLD)
        return Problem(x, t, scale, torch.from_numpy(self.folds), folds, numbers, members)

    def model(self, members: list[list[Layer]]) -> Model:
        return replace(self.blank, members=members)

    def out_of_fold(self, members: list[list[Layer]], folds: list[int]) -> np.ndarray:
        """Each row's values from the members that did not learn it, or NaN."""
        values = np.full(self.truth.shape, np.nan)
        for fold in set(folds):
            rows = np.flatnonzero(self.folds == fold)
            judges = [member for member, own in zip(members, folds, strict=True) if own == fold]
            model = replace(self.blank, members=judges, trend=self._fold_trends.get(fold))
            values[rows] = model.values(self.frame.iloc[rows])
        return values

    @cached_property
    def _fold_trends(self) -> dict[int, Layer]:
        """A forecast's trend as it would be without each fold, which it must not have seen either."""
        folds = [] if self.blank.trend is None else np.unique(self.folds).tolist()
        return {fold: _trend(self.x[self.folds != fold], self.truth[self.folds != fold]) for fold in folds}

    @property
    def measure(self) -> str:
        """The name of what ``error`` gives."""
        if self.blank.task == "classification":
            return "validation RMSE of the class probabilities"
        return "validation RMSE" + ", each target in units of its spread" * (self.truth.shape[1] > 1)

    def error(self, values: np.ndarray) -> float:
        """One figure by which to compare out-of-fold values. It is infinite if there are none."""
        scale = np.ones(1)
        if self.blank.task == "regression":
            scale = np.array(Targets.of_numbers(pd.DataFrame(self.truth), "linear").scale)
        misses = ((values - self.truth) / scale)[~np.isnan(values).any(axis=1)]
        return (
            float(np.sqrt(np.square(misses).mean()) * (scale[0] if len(scale) == 1 else 1))
            if len(misses)
            else np.inf
        )
