"""``solver=auto``: compare the candidates on the validation folds, and average the best of them."""

from dataclasses import replace

import numpy as np

from bptorch.errors import TooLargeError
from bptorch.record import Search, Trial
from bptorch.search.candidates import SMALL_TABLE, Candidate, candidates, planned_work
from bptorch.settings import FitSettings
from bptorch.solvers.progress import Stop
from bptorch.training.ensemble import Ensemble, copy_state
from bptorch.training.runner import Runner
from bptorch.training.stages import prune
from bptorch.training.training_set import TrainingSet

_FIRST_ROUND = 0.25  # the share of its epochs that every candidate gets
_LONGEST_LM_ROUND = 25
_FINAL_WORK = 0.8  # the share of the work after which no more finalists start
_HOPELESS = 1.3  # times the best error of the first round
_MOST_BLENDED = 4
_BLEND_SLACK = 1.005  # a further candidate is welcome unless it raises the validation error by more
_LITTLE_NOISE = 0.2  # the share of the targets' variance that is left unexplained
_REFIT, _LONG_REFIT = 0.4, 1.2  # the epochs on all rows, as a share of those that led to the kept weights


def search_solvers(
    training_set: TrainingSet, settings: FitSettings, runner: Runner
) -> tuple[list[Ensemble], Search]:
    tried, ensembles = _first_round(training_set, settings, runner)
    errors = {name: one.validation_error() for name, one in ensembles.items()}
    work = planned_work(len(training_set.x), settings.stop.time_budget)
    for place, name in _finalists(tried, errors):
        spent = sum(int(ensembles[other].elapsed) * one.epoch_work for other, one in tried.items())
        unfinished = ensembles[name].progress.running.any()
        if unfinished and (place == 0 or spent < _FINAL_WORK * work) and not runner.halts():
            runner.run(ensembles[name], f"{name}, final")
            errors[name] = ensembles[name].validation_error()

    dropped = [name for name, one in ensembles.items() if one.progress.running.any()]
    leader, *others = sorted(
        errors, key=lambda name: (name in dropped and not runner.cut_short, errors[name])
    )
    others = [name for name in others if np.isfinite(errors[name])]
    if _averages_well(ensembles[leader]):
        others = [name for name in others if tried[name].solver == "lm"]
    chosen, error = _blend(training_set, {name: ensembles[name].out_of_fold() for name in (leader, *others)})
    for ensemble in map(ensembles.__getitem__, chosen):
        ensemble.progress.stop[ensemble.progress.running] = runner.cut_short or Stop.MAX_EPOCHS
        if settings.prune.name != "both":  # by default, the search has already chosen the layer sizes
            prune(ensemble, runner, f"{ensemble.stages[0]}, pruning")
        _refit(ensemble, runner)

    outcomes = dict.fromkeys(dropped, "dropped early") | dict.fromkeys(chosen, "chosen")
    trials = [
        Trial.of(name, tried[name].sizes, errors[name], outcomes.get(name, "beaten"))
        for name in sorted(tried, key=errors.__getitem__)
    ]
    verdict = f"'{chosen[0]}' had the lowest validation error of those that finished"
    if len(chosen) > 1:
        verdict += (
            f". Its average with the other chosen networks scores {error:.4g}, and depends less on luck"
        )
    return [ensembles[name] for name in chosen], Search("auto", training_set.measure, trials, f"{verdict}.")


def _first_round(
    training_set: TrainingSet, settings: FitSettings, runner: Runner
) -> tuple[dict[str, Candidate], dict[str, Ensemble]]:
    """Every candidate that is not too large, after a share of its epochs."""
    tried, ensembles = dict[str, Candidate](), {}
    for one in candidates(training_set, settings):
        if tried and runner.halts():
            break
        try:
            ensembles[one.name] = Ensemble(training_set, one.settings, validates=True)
        except TooLargeError:
            if not tried:
                raise
            continue
        tried[one.name], epochs = one, max(1, round(_FIRST_ROUND * one.settings.stop.max_epochs))
        runner.run(
            ensembles[one.name],
            one.name,
            until=min(epochs, _LONGEST_LM_ROUND) if one.solver == "lm" else epochs,
        )
    return tried, ensembles


def _finalists(tried: dict[str, Candidate], errors: dict[str, float]) -> list[tuple[int, str]]:
    """Those with a chance, and their places among their own solver's, in the order that they may go on.

    Levenberg-Marquardt starts slowly and ends well, so after the first round it is compared only with itself.
    """
    order = []
    for solver in ("lm", "bp"):
        own = sorted((name for name in tried if tried[name].solver == solver), key=errors.__getitem__)
        best = min(errors[name] for name in (own if solver == "lm" and own else tried))
        order += [(place, name) for place, name in enumerate(own) if errors[name] <= _HOPELESS * best]
    return sorted(order, key=lambda entry: entry[0])


def _averages_well(ensemble: Ensemble) -> bool:
    """Whether this is Levenberg-Marquardt on a small regression with little noise.

    Its members' errors are then mostly their own, and cancel in the average. Validation sees one member a
    row, so it underrates them: they gain from longer training, and lose from being mixed with others.
    """
    small = ensemble.training_set.coding.task == "regression" and len(ensemble.training_set.x) <= SMALL_TABLE
    clean = (
        ensemble.progress.kept_error.mean()
        < _LITTLE_NOISE * 0.5 * np.nanvar(ensemble.training_set.t, axis=0).sum()
    )
    return ensemble.settings.solver.name == "lm" and small and bool(clean)


def _blend(training_set: TrainingSet, values: dict[str, np.ndarray]) -> tuple[list[str], float]:
    """Start from the first candidate, and go on adding the one that gives the best average."""
    chosen, rest = list(values)[:1], list(values)[1:]
    error = lowest = training_set.error(values[chosen[0]])
    while rest and len(chosen) < _MOST_BLENDED:
        total = sum(values[name] for name in chosen)
        errors = [training_set.error((total + values[name]) / (len(chosen) + 1)) for name in rest]
        if not min(errors) < lowest * _BLEND_SLACK:
            break
        chosen.append(rest.pop(int(np.argmin(errors))))
        error, lowest = min(errors), min(lowest, *errors)
    return chosen, error


def _refit(ensemble: Ensemble, runner: Runner) -> None:
    """Let the members learn their validation rows too. Their out-of-fold scores stay those from before."""
    if runner.halts() or not ensemble.kept:
        return
    progress, settings = ensemble.progress, ensemble.settings
    share = _LONG_REFIT if _averages_well(ensemble) else _REFIT
    epochs = max(1, round(share * float((progress.epochs - progress.wait_count).double().mean())))
    stop = replace(settings.stop, max_epochs=epochs, patience=None)
    whole = Ensemble(ensemble.training_set, replace(settings, stop=stop), validates=False)
    whole.network.mask.copy_(ensemble.network.mask)
    copy_state(ensemble.solver.state(), whole.solver.state())
    whole.continue_from(whole.progress.running, progress.kept)
    runner.run(whole, f"{ensemble.stages[0]}, all rows")
    if len(whole.healthy) == whole.network.members:
        ensemble.refitted = whole
