"""One fit, from training rows to a model. The command and the estimators both call this."""

from dataclasses import replace

import pandas as pd

from bptorch.model.coding import Task
from bptorch.model.fitted import Window
from bptorch.settings import FitSettings
from bptorch.training.auto import refit, search_solvers
from bptorch.training.examples import Examples
from bptorch.training.hardware import gpu_memory_explained
from bptorch.training.input_selection import select_inputs
from bptorch.training.outcome import outcome
from bptorch.training.plan import needs_folds
from bptorch.training.record import Fit
from bptorch.training.runner import Runner
from bptorch.training.size_search import search_size
from bptorch.training.stages import Trained, prune, train


@gpu_memory_explained()
def fit(
    inputs: pd.DataFrame,
    targets: pd.DataFrame,
    task: Task,
    settings: FitSettings,
    window: Window | None = None,
    *,
    select: bool = False,
    runner: Runner | None = None,
) -> Fit:
    """Every row given is a training row. ``select`` turns input selection on."""
    runner = runner or Runner()
    runner.begin(settings.stop.time_budget)
    examples = Examples.of(inputs, targets, task, settings, window)
    auto, notes = settings.solver.name == "auto", []
    if (auto or settings.model.hidden == "search") and not examples.can_validate:
        notes.append("There are too few rows to compare candidates, so the usual network was trained.")
    plain = replace(settings, solver=replace(settings.solver, name="bp")) if auto else settings

    tried = None
    if select:

        def trial(names: list[str], stage: str) -> Trained:
            return train(Examples.of(inputs[names], targets, task, plain, window), plain, runner, stage, True)

        names, tried, selection_notes = select_inputs(examples, trial, runner)
        notes += selection_notes
        if tried and runner.halts():
            return _halted(outcome([tried], None, notes), runner)
        examples = Examples.of(inputs[names], targets, task, settings, window)

    search = None
    if auto and examples.can_validate:
        parts, search = search_solvers(examples, settings, runner)
    elif settings.model.hidden == "search" and examples.can_validate:
        chosen, search = search_size(examples, settings, runner)
        parts = [chosen]
    elif tried and needs_folds(examples, settings):
        parts = [tried]
    else:
        parts = [train(examples, plain, runner)]
    raced = search is not None and auto
    for part in parts:
        if not (raced and settings.prune.name == "both"):  # the race has chosen the sizes
            prune(part, runner, f"{part.stack.stages[0]}, pruning" if raced else "pruning")
        if raced:
            refit(part, runner)
    return _halted(outcome(parts, search, notes), runner)


def _halted(result: Fit, runner: Runner) -> Fit:
    """A fit that was cut short says so, even if the stack that it keeps had finished."""
    if runner.cut_short is None:
        return result
    reason = runner.cut_short.name.lower()
    return replace(
        result,
        members=[one._replace(stop_reason=reason) if one is result.last else one for one in result.members],
    )
