"""A candidate for a part of a model: before training, and after it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bptorch.blend.calibration import temperature_scaled
from bptorch.blend.features import Coding, FeatureMap, plain_coding
from bptorch.ensembles.ensemble import MAIN, Ensemble
from bptorch.ensembles.recipe import Choices, Recipe, resolve
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import TooLargeError
from bptorch.model.part import Part
from bptorch.settings import FitSettings


@dataclass(frozen=True)
class Candidate:
    name: str
    features: FeatureMap | None  # None for the plain features
    recipe: Recipe
    refit: float = 0.0  # further epochs on all rows, as a fraction of those before
    discount: float = 1.0  # see ``TrainedPart``

    @classmethod
    def of(
        cls,
        data: TrainingData,
        settings: FitSettings,
        name: str = MAIN,
        choices: Choices | None = None,
        coding: Coding | None = None,
    ) -> Self:
        """By default, the plain network of the settings."""
        coding = coding or plain_coding(settings)
        features = FeatureMap.fit(data, coding, settings) if coding else None
        width = len(features.gains) if features else data.x.shape[1]
        return cls(name, features, resolve(data, settings, choices or Choices(), width))

    def __str__(self) -> str:
        return f"{self.name}: {self.recipe}"

    def ensemble(
        self, data: TrainingData, name: str | None = None, relevance: np.ndarray | None = None
    ) -> Ensemble:
        recoded = self.features.recoded(data, relevance) if self.features else data
        return Ensemble(recoded, self.recipe, name or self.name)


class TrainedPart(NamedTuple):
    part: Part
    validation: np.ndarray | None  # its out-of-fold values; NaN where there are none
    ensemble: Ensemble | None = None  # if it has networks
    # Each row is validated by one network, but the part predicts with their average, which is more accurate.
    # This is the ratio of the part's error in use to its validation error, relative to that ratio for an
    # ensemble trained by back-propagation.
    discount: float = 1.0
    on_folds: Callable[[np.ndarray], np.ndarray] | None = None  # a polynomial's ``validation`` on other folds

    @classmethod
    def of(cls, ensemble: Ensemble, calibrate: bool, name: str = "") -> Self:
        data = ensemble.data
        kept = ensemble.kept
        part = replace(data.part_with((ensemble.refitted or ensemble).layers(kept)), name=name)
        if not (kept and ensemble.objective.validates):
            return cls(part, None, ensemble)
        validation = data.out_of_fold(ensemble.layers(kept), ensemble.objective.member_fold[kept].tolist())
        if calibrate and part.output == "softmax":
            part, validation = temperature_scaled(part, data, validation)
        return cls(part, validation, ensemble)

    @property
    def diverged(self) -> bool:
        """Whether any member diverged, which leaves its fold without out-of-fold values."""
        return self.ensemble is not None and len(self.ensemble.healthy) < self.ensemble.network.members


def best_part(data: TrainingData, trained: Sequence[TrainedPart]) -> tuple[float, TrainedPart | None]:
    """The lowest validation error, and its part."""
    found = [(data.error(part.validation), part) for part in trained if part.validation is not None]
    return min(found, key=lambda pair: pair[0], default=(math.inf, None))


def within_limits(makers: Iterable[Callable[[], Candidate]], needs_first: bool = True) -> Iterator[Candidate]:
    """The candidates that are not too large. With ``needs_first``, a first that is too large is an error."""
    for position, make in enumerate(makers):
        try:
            yield make()
        except TooLargeError:
            if needs_first and not position:
                raise
