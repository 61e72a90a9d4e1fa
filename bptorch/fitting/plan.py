"""The plan of one fit: its method, and the candidates that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial

from bptorch.blend.candidates import Candidate, within_limits
from bptorch.blend.polynomials import Polynomial, usual_polynomials
from bptorch.blend.recipes import (
    CORRECTION,
    backprop_candidate,
    backprop_choices,
    networks_are_open,
    usual_designs,
)
from bptorch.ensembles.training_data import TrainingData
from bptorch.fitting.sizes import size_candidates
from bptorch.messages import Message
from bptorch.settings import FitSettings


class Method(Enum):
    PLAIN = "one ensemble"
    BLEND = "a blend"
    SIZE_SEARCH = "a search over sizes"


@dataclass(frozen=True)
class FitPlan:
    """``solver=auto`` adds further candidates to a blend, depending on the results of the planned ones."""

    method: Method
    candidates: Sequence[Candidate]
    polynomials: Sequence[Polynomial] = ()
    notes: Sequence[Message] = ()

    def __str__(self) -> str:
        return "\n  ".join([self.method.value.capitalize(), *map(str, [*self.candidates, *self.polynomials])])


def plan_fit(data: TrainingData, settings: FitSettings) -> FitPlan:
    auto = settings.solver.name == "auto"
    searches = settings.model.hidden == "search"
    if (auto or searches) and not data.can_validate:
        note = Message(
            "too_few_rows_to_compare",
            "There are too few rows to compare candidates, so the usual network was trained.",
        )
        return FitPlan(Method.PLAIN, [Candidate.of(data, settings)], notes=[note])
    is_open = networks_are_open(data, settings)
    if is_open and not data.dataset.residual:
        makers = (
            partial(backprop_candidate, data, settings, design) for design in usual_designs(data, settings)
        )
        return FitPlan(Method.BLEND, list(within_limits(makers)), list(usual_polynomials(data, settings)))
    if auto:
        return FitPlan(Method.BLEND, [])
    if searches:
        return FitPlan(Method.SIZE_SEARCH, size_candidates(data, settings))
    choices = backprop_choices(data, settings, CORRECTION) if is_open else None
    return FitPlan(Method.PLAIN, [Candidate.of(data, settings, choices=choices)])
