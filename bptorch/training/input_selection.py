"""``data.select_inputs``: drop the inputs that others explain, as far as validation error allows."""

import math
from collections.abc import Callable

from bptorch.model.coding import NumberInput, encode_inputs
from bptorch.structure.collinearity import Redundancy, redundancies
from bptorch.tables.table import listing
from bptorch.training.examples import Examples
from bptorch.training.runner import Runner
from bptorch.training.stages import Trained

_TOLERANCE = 0.01  # the rise in validation error that drops may cost, all together
_MOST_TRIALS = 12


def select_inputs(
    examples: Examples, trial: Callable[[list[str], str], Trained], runner: Runner
) -> tuple[list[str], Trained | None, list[str]]:
    """The inputs to keep, the stack that was trained on just those if there is one, and notes.

    ``trial`` trains on some inputs, as a named stage. An exact combination of other inputs tells a
    network nothing new, so it goes untried. The others are tried all at once, then by halves.
    """
    numbers = [item for item in examples.blank.inputs if isinstance(item, NumberInput)]
    found = redundancies(encode_inputs(list(numbers), examples.frame))
    dropped, doubtful = [one for one in found if one.exact], [one for one in found if not one.exact]

    def without(drops: list[Redundancy]) -> list[str]:
        gone = {numbers[one.column].name for one in drops}
        return [name for name in examples.blank.input_names if name not in gone]

    chosen, queue = None, [doubtful] if doubtful and examples.can_validate else []
    refused: list[Redundancy] = []
    if queue:
        chosen = trial(without(dropped), "all inputs")
        limit = chosen.stack.validation_error() * (1 + _TOLERANCE)
    for number in range(1, _MOST_TRIALS + 1):
        if not queue or runner.halts():
            break
        group = queue.pop(0)
        fewer = trial(without(dropped + group), f"fewer inputs {number}")
        if fewer.stack.validation_error() <= limit < math.inf:
            chosen, dropped = fewer, dropped + group
        elif len(group) > 1:
            queue += [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            refused += group

    notes = []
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
    if len(numbers) - len(found) >= len(examples.x) - 1:
        notes.append("Input selection looked only for copies: its regressions need more rows than inputs.")
    return (
        without(dropped),
        chosen,
        notes or ["Input selection kept every input: none is explained by the others."],
    )
