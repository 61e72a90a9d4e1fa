"""``data.select_inputs``: drop collinear inputs, as far as the validation error allows."""

import math
from dataclasses import replace

from bptorch.blend.candidates import Candidate
from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.recipe import Choices
from bptorch.ensembles.training_data import TrainingData
from bptorch.fitting.collinearity import Redundancy, redundancies
from bptorch.messages import Message
from bptorch.model.inputs import encode_rows
from bptorch.settings import FitSettings

_TOLERANCE = 0.01  # the relative rise in validation error that is allowed for all drops together
_MOST_TRIALS = 12


def select_inputs(
    data: TrainingData, settings: FitSettings, context: Context
) -> tuple[Dataset, Ensemble | None, list[Message]]:
    """Returns the dataset with the inputs to keep, the ensemble trained on them (if any), and notes.

    An exact linear combination of other inputs adds no information, so it is dropped without a trial. The
    other collinear inputs are tried all at once, and then by bisection.
    """
    inputs = data.schema.inputs
    numbers = [item for item in inputs if len(item.features) == 1]
    found = redundancies(
        encode_rows([item.features if len(item.features) == 1 else [] for item in inputs], data.numbers)
    )
    dropped = [drop for drop in found if drop.exact]
    inexact = [drop for drop in found if not drop.exact]

    def without(drops: list[Redundancy]) -> Dataset:
        dataset = data.dataset
        return replace(
            dataset, inputs=dataset.inputs.drop(columns=[numbers[drop.column].name for drop in drops])
        )

    def trial(drops: list[Redundancy], stage: str) -> Ensemble:
        reduced = TrainingData.of(without(drops), settings)
        ensemble = Candidate.of(reduced, settings, stage, Choices(validates=True)).ensemble(reduced)
        context.train(ensemble, prunes=False)
        return ensemble

    chosen = None
    queue = [inexact] if inexact and data.can_validate else []
    refused: list[Redundancy] = []
    if queue:
        chosen = trial(dropped, "all inputs")
        limit = chosen.validation_error() * (1 + _TOLERANCE)
    for number in range(1, _MOST_TRIALS + 1):
        if not queue or context.halts():
            break
        group = queue.pop(0)
        fewer = trial(dropped + group, f"fewer inputs {number}")
        if fewer.validation_error() <= limit < math.inf:
            chosen = fewer
            dropped = dropped + group
        elif len(group) > 1:
            queue += [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            refused += group

    notes = []
    for drop in dropped:
        name = numbers[drop.column].name
        others = [numbers[column].name for column in drop.explained_by]
        if drop.exact:
            notes.append(
                Message(
                    "input_dropped_exact",
                    "Dropped the input '{name}': it is explained exactly by {others}.",
                    name=name,
                    others=list(others),
                )
            )
        else:
            explained = 1 - 1 / drop.inflation
            notes.append(
                Message(
                    "input_dropped",
                    "Dropped the input '{name}': {explained:.1%} of its variance is explained by {others} "
                    "(VIF {inflation:,.0f}).",
                    name=name,
                    explained=explained,
                    inflation=drop.inflation,
                    others=list(others),
                )
            )
    if names := [numbers[drop.column].name for drop in refused]:
        notes.append(
            Message(
                "inputs_needed",
                "Kept {names}: largely explained by other inputs, but dropping raised the validation error.",
                names=list(names),
            )
        )
    if names := [numbers[drop.column].name for drop in inexact if drop not in dropped + refused]:
        notes.append(
            Message(
                "inputs_untried",
                "Kept {names}: largely explained by other inputs, but the drop could not be tried.",
                names=list(names),
            )
        )
    if len(numbers) - len(found) >= len(data.x) - 1:
        notes.append(
            Message(
                "selection_of_copies",
                "Input selection looked only for copies: its regressions need more rows than inputs.",
            )
        )
    elif not found:
        notes.append(
            Message("nothing_selected", "Input selection kept every input: none is explained by the others.")
        )
    return without(dropped), chosen, notes
