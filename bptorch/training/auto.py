"""``solver=auto``: race the candidates on the validation folds, and average the best of them."""

from dataclasses import replace

import numpy as np
import torch

from bptorch.errors import TooLargeError
from bptorch.settings import FitSettings
from bptorch.solvers.progress import Stop
from bptorch.training.candidates import SMALL_TABLE, Candidate, candidates, planned_work
from bptorch.training.examples import Examples
from bptorch.training.plan import build_stack, weight_count
from bptorch.training.record import Search, Trial
from bptorch.training.runner import Runner
from bptorch.training.stack import Stack
from bptorch.training.stages import Trained

_HEAT = 0.25  # the share of its epochs that every candidate gets
_LONGEST_LM_HEAT = 25
_FINAL_WORK = 0.8  # the share of the work after which no more finalists start
_HOPELESS = 1.3  # times the best error of the heat
_MOST_BLENDED = 4
_BLEND_SLACK = 1.005  # a further candidate is welcome unless it raises the validation error by more
_LITTLE_NOISE = 0.2  # the share of the targets' variance that is left unexplained
_REFIT, _LONG_REFIT = 0.4, 1.2  # the epochs on all rows, as a share of those that led to the kept weights


def search_solvers(examples: Examples, settings: FitSettings, runner: Runner) -> tuple[list[Trained], Search]:
    field: dict[str, Candidate] = {}
    trained: dict[str, Trained] = {}
    for one in candidates(examples, settings):
        if trained and runner.halts():
            break
        try:
            trained[one.name] = Trained(build_stack(examples, one.settings, validates=True))
        except TooLargeError:
            if not trained:
                raise
            continue
        field[one.name] = one
        heat = max(1, round(_HEAT * one.settings.stop.max_epochs))
        longest = _LONGEST_LM_HEAT if one.settings.solver.name == "lm" else heat
        runner.run(trained[one.name].stack, one.name, until=min(heat, longest))
    errors = {name: part.stack.validation_error() for name, part in trained.items()}

    work = planned_work(len(examples.x), settings.stop.time_budget)
    for place, name in _finalists(field, errors):
        stack = trained[name].stack
        spent = sum(int(trained[other].stack.elapsed) * one.epoch_work for other, one in field.items())
        if stack.progress.running.any() and (place == 0 or spent < _FINAL_WORK * work) and not runner.halts():
            runner.run(stack, f"{name}, final")
            errors[name] = stack.validation_error()

    dropped = [name for name, part in trained.items() if part.stack.progress.running.any()]
    ranking = sorted(errors, key=lambda name: (name in dropped and not runner.cut_short, errors[name]))
    leader, *others = ranking
    others = [name for name in others if np.isfinite(errors[name])]
    if _averages_well(trained[leader].stack):
        others = [name for name in others if field[name].settings.solver.name == "lm"]
    chosen, error = _blend(examples, {name: trained[name].stack.out_of_fold() for name in (leader, *others)})
    for name in chosen:
        progress = trained[name].stack.progress
        progress.stop[progress.running] = runner.cut_short or Stop.MAX_EPOCHS

    outcomes = dict.fromkeys(dropped, "dropped early") | dict.fromkeys(chosen, "chosen")
    trials = [
        Trial(
            name=name,
            hidden=one.sizes[1:-1],
            weights=weight_count(one.sizes),
            error=errors[name] if np.isfinite(errors[name]) else np.nan,
            outcome=outcomes.get(name, "beaten"),
            chosen=name in chosen,
        )
        for name, one in sorted(field.items(), key=lambda entry: errors[entry[0]])
    ]
    verdict = f"'{chosen[0]}' had the lowest validation error of those that finished"
    if len(chosen) > 1:
        verdict += (
            f". Its average with the other chosen networks scores {error:.4g}, and depends less on luck"
        )
    return [trained[name] for name in chosen], Search("auto", examples.measure, trials, f"{verdict}.")


def _finalists(field: dict[str, Candidate], errors: dict[str, float]) -> list[tuple[int, str]]:
    """Those with a chance, and their places among their own solver's, in the order that they may go on.

    Levenberg-Marquardt starts slowly and ends well, so in the heat it only races against itself.
    """
    order = []
    for solver in ("lm", "bp"):
        own = sorted(
            (name for name in field if field[name].settings.solver.name == solver), key=errors.__getitem__
        )
        best = min(errors[name] for name in (own if solver == "lm" and own else field))
        order += [(place, name) for place, name in enumerate(own) if errors[name] <= _HOPELESS * best]
    return sorted(order, key=lambda entry: entry[0])


def _averages_well(stack: Stack) -> bool:
    """Whether this is Levenberg-Marquardt on a small regression with little noise.

    Its members' errors are then mostly their own, and cancel in the average. Validation sees one member a
    row, so it underrates them: they gain from longer training, and lose from being mixed with others.
    """
    small = stack.examples.blank.task == "regression" and len(stack.examples.x) <= SMALL_TABLE
    clean = stack.progress.kept_error.mean() < _LITTLE_NOISE * 0.5 * stack.problem.t.var(0).sum()
    return stack.settings.solver.name == "lm" and small and bool(clean)


def _blend(examples: Examples, values: dict[str, np.ndarray]) -> tuple[list[str], float]:
    """Start from the first candidate, and go on adding the one that gives the best average."""
    chosen, rest = list(values)[:1], list(values)[1:]
    error = lowest = examples.error(values[chosen[0]])
    while rest and len(chosen) < _MOST_BLENDED:
        total = sum(values[name] for name in chosen)
        errors = [examples.error((total + values[name]) / (len(chosen) + 1)) for name in rest]
        if not min(errors) < lowest * _BLEND_SLACK:
            break
        chosen.append(rest.pop(int(np.argmin(errors))))
        error, lowest = min(errors), min(lowest, *errors)
    return chosen, error


def refit(trained: Trained, runner: Runner) -> None:
    """Let the members learn their validation rows too. Their out-of-fold scores stay those from before."""
    stack = trained.stack
    if runner.halts() or not trained.kept:
        return
    progress, settings = stack.progress, stack.settings
    share = _LONG_REFIT if _averages_well(stack) else _REFIT
    epochs = max(1, round(share * float((progress.epochs - progress.waited).double().mean())))
    stop = replace(settings.stop, max_epochs=epochs, patience=None)
    whole = build_stack(stack.examples, replace(settings, stop=stop), validates=False)
    whole.network.mask.copy_(stack.network.mask)
    with torch.no_grad():
        for name, tensor in whole.solver.state().items():
            tensor.copy_(stack.solver.state()[name])
    whole.continue_from(whole.progress.running, progress.kept)
    runner.run(whole, f"{stack.stages[0]}, all rows")
    if len(whole.sound) == whole.network.members:
        trained.refitted = whole
