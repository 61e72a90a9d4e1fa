"""``data.select_inputs``: drop the inputs that others explain, as far as validation error allows."""

import math
from dataclasses import replace

from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.stages import train
from bptorch.ensembles.training_data import TrainingData
from bptorch.fitting.collinearity import Redundancy, redundancies
from bptorch.messages import listing
from bptorch.model.inputs import encode_rows
from bptorch.settings import FitSettings
from bptorch.training.runner import Runner

_TOLERANCE = 0.01  # the rise in validation error that drops may cost, all together
_MOST_TRIALS = 12


def select_inputs(
    training_data: TrainingData, settings: FitSettings, runner: Runner, notes: list[str]
) -> tuple[Dataset, Ensemble | None]:
    """The dataset with the inputs to keep, and the ensemble that was trained on just those, if there is one.

    An exact combination of other inputs tells a network nothing new, so it goes untried. The others are
    tried all at once, then by halves. What was decided is added to ``notes``.
    """
    inputs = training_data.coding.inputs
    numbers = [item for item in inputs if len(item.features) == 1]
    found = redundancies(
        encode_rows([item.features * (len(item.features) == 1) for item in inputs], training_data.numbers)
    )
    dropped, doubtful = [one for one in found if one.exact], [one for one in found if not one.exact]

    def without(drops: list[Redundancy]) -> Dataset:
        dataset = training_data.dataset
        return replace(
            dataset, inputs=dataset.inputs.drop(columns=[numbers[one.column].name for one in drops])
        )

    def trial(drops: list[Redundancy], stage: str) -> Ensemble:
        return train(TrainingData.of(without(drops), settings), settings, runner, stage)

    chosen, queue = None, [doubtful] if doubtful and training_data.can_validate else []
    refused: list[Redundancy] = []
    if queue:
        chosen = trial(dropped, "all inputs")
        limit = chosen.validation_error() * (1 + _TOLERANCE)
    for number in range(1, _MOST_TRIALS + 1):
        if not queue or runner.halts():
            break
        group = queue.pop(0)
        fewer = trial(dropped + group, f"fewer inputs {number}")
        if fewer.validation_error() <= limit < math.inf:
            chosen, dropped = fewer, dropped + group
        elif len(group) > 1:
            queue += [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            refused += group

    for one in dropped:
        others = listing(numbers[column].name for column in one.explained_by)
        share = "exactly" if one.exact else f"to {1 - 1 / one.inflation:.1%} (VIF {one.inflation:,.0f})"
        notes.append(f"Dropped the input '{numbers[one.column].name}': it is explained {share} by {others}.")
    untried = [one for one in doubtful if one not in dropped + refused]
    for kept, reason in (
        (refused, "dropping raised the validation error"),
        (untried, "the drop could not be tried"),
    ):
        if kept:
            names = listing(numbers[one.column].name for one in kept)
            them = "it" if len(kept) == 1 else "them"
            notes.append(f"Kept {names}: other inputs largely explain {them}, but {reason}.")
    if len(numbers) - len(found) >= len(training_data.x) - 1:
        notes.append("Input selection looked only for copies: its regressions need more rows than inputs.")
    elif not found:
        notes.append("Input selection kept every input: none is explained by the others.")
    return without(dropped), chosen
