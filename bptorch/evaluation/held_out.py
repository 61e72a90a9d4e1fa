"""The predictions of a model and its baselines for held-out rows, which had no part in any of the fits."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bptorch.evaluation.baselines import baseline_values
from bptorch.evaluation.scorer import Scorer
from bptorch.model.core import CoreModel


class HeldOut(NamedTuple):
    rows: np.ndarray
    values: np.ndarray  # as ``Scorer.predict`` gives them, with the margins
    margins: np.ndarray
    baselines: dict[str, np.ndarray]

    @classmethod
    def joined(cls, rounds: Sequence[Self]) -> Self:
        """Concatenate the rounds. Only the baselines that every round has are kept."""
        rows, values, margins, baselines = zip(*rounds, strict=True)
        names = [name for name in baselines[0] if all(name in answers for answers in baselines)]
        together = {name: np.concatenate([answers[name] for answers in baselines]) for name in names}
        return cls(np.concatenate(rows), np.concatenate(values), np.concatenate(margins), together)


class Round(NamedTuple):
    """What one round predicted for the headline, and for the other score of related rows."""

    held: HeldOut | None
    beside: HeldOut | None = None


def other_answers(
    scorer: Scorer,
    train: np.ndarray,
    held: np.ndarray,
    teacher: CoreModel | None,
    seed: int,
    guard: bool,
    rivals: bool,
) -> dict[str, np.ndarray]:
    """The baselines' values, and those of the blend that a model was distilled from."""
    answers = baseline_values(scorer.dataset, train, held, scorer.classes, seed, guard, rivals)
    return answers | ({"blend": scorer.predict(teacher, held)[0]} if teacher else {})
