"""Plots of training: the curves against epochs, and the candidates of a search."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bptorch.ensembles.record import FitRecord, Search
from bptorch.evaluation.evaluate import Evaluation
from bptorch.report.figures import LETTER, in_units, legend, log_y, panel
from bptorch.report.plot import Plot, portion
from bptorch.report.style import BLUE, COLOURS, GREY, RED, ink
from bptorch.report.text import shortened, width

_MOST_MEMBERS = 24
_MOST_TRIALS = 25
_RULES = {
    "dead zone": ("s", COLOURS[2]),
    "F test": ("o", COLOURS[1]),
    "validation": ("^", COLOURS[4]),
    "redundancy": ("v", COLOURS[1]),
}


def training_plots(evaluation: Evaluation) -> Iterator[Plot]:
    fit = evaluation.fit
    legend_note = " Each line is one network." if len(fit.members) > 1 else ""
    if not all(member.kept for member in fit.members):
        legend_note += " Grey ones were not kept."
    legend_note += portion(_MOST_MEMBERS, len(fit.members), "networks")
    if _has(fit, "error/train"):
        measure = f"{_error_measure(evaluation)[2]}, on a log scale."
        measure += " Pruning makes it jump." if fit.removals else ""
        if (count := len(_main_members(fit))) > 1:
            measure += f" The line is the mean of {count:,} networks, and the band shows their range."
        if len(fit.model.parts) > 1:
            measure += f" This is the blend's part '{fit.members[0].part or 1}'."
        yield Plot("error", "Error against epochs", measure, partial(_error, evaluation), main=True)
    if fit.removals and _has(fit, "nodes"):
        caption = "Each mark is a removed node, and shows its rule. "
        quick = all(removal.rule == "redundancy" for removal in fit.removals)
        caption += (
            "All were removed when training ended." if quick else "A rise is a removal that was undone."
        )
        yield Plot("nodes", "Hidden nodes against epochs", caption + legend_note, partial(_nodes, fit))
    if _has(fit, "rate"):
        caption = "The rate η at the end of each epoch."
        yield Plot("rate", "Learning rate", caption + legend_note, partial(_rate, fit))
    if _has(fit, "iga/best"):
        caption = "The training error of the best antibody, and the population's mean."
        yield Plot("iga_error", "Immune genetic algorithm", caption + legend_note, partial(_iga_error, fit))
    if _has(fit, "iga/diversity"):
        caption = "A fall towards zero means that the antibodies have become alike."
        yield Plot(
            "iga_diversity", "Diversity of the population", caption + legend_note, partial(_diversity, fit)
        )


def search_plots(evaluation: Evaluation) -> Iterator[Plot]:
    if (search := evaluation.fit.search) is None:
        return
    if search.kind == "size":
        yield Plot("search", "Validation error by size", "", partial(_sizes, search), main=True)
    else:
        caption = "The error of each candidate alone, and its stacking weight. "
        if evaluation.fit.teacher:
            caption += "Those in orange make the blend that the network was distilled from."
        else:
            caption += "Those in orange make the model."
        caption += portion(_MOST_TRIALS, len(search.trials), "candidates")
        yield Plot(
            "search",
            "Validation error by candidate",
            caption,
            partial(_candidates, search),
            main=search.kind == "auto",
        )


def _has(fit: FitRecord, curve: str) -> bool:
    return curve in fit.history.curves and bool(np.isfinite(fit.history.curves[curve]).any())


def _members(fit: FitRecord) -> list[int]:
    """The members to draw, with the kept members last, so that they are drawn on top."""
    count = fit.history.epochs.shape[1]
    return sorted(range(count), key=lambda member: not fit.members[member].kept)[:_MOST_MEMBERS][::-1]


def _lines(axes: Axes, fit: FitRecord, curve: str, colour: str, steps: bool = False) -> Artist:
    """One curve of each member. Returns a line for the legend."""
    several = len(fit.model.members) > 1
    for member in _members(fit):
        epochs = fit.history.epochs[:, member]
        values = fit.history.curves[curve][:, member]
        known = np.isfinite(values) & np.isfinite(epochs)
        kept = fit.members[member].kept
        axes.plot(
            epochs[known],
            values[known],
            color=colour if kept else "#c8c8c8",
            linewidth=1.3 if kept and not several else 0.7,
            alpha=0.75 if kept and several else 1,
            marker="o" if len(np.unique(epochs[known])) == 1 else "",
            drawstyle="steps-post" if steps else "default",
        )
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    return axes.plot([], [], color=colour)[0]


def _error_measure(evaluation: Evaluation) -> tuple[float, str, str]:
    """What to multiply the history's error by, its axis label, and its description."""
    fit = evaluation.fit
    model = evaluation.fit.model
    if fit.snapshots and fit.validation is None and len(model.targets.scale) == 1:
        scale = model.targets.scale[0]
        factor = 2 * len(evaluation.dataset.rows("train")) * scale * scale
        return factor, "sum of squared errors", "Σ(t − O)² over the training rows, as in the error goals"
    if model.output == "softmax":
        return 1, "cross-entropy", "The mean cross-entropy"
    return 1, "mean error E", "The mean of E = ½ Σ(t − O)² on the scaled targets"


def _main_members(fit: FitRecord) -> list[int]:
    """The kept members of the first part. The errors of other parts may be on other scales."""
    return [i for i, member in enumerate(fit.members) if member.kept and member.part == fit.members[0].part]


def _error(evaluation: Evaluation, figure: Figure) -> pd.DataFrame:
    fit = evaluation.fit
    factor, label, _ = _error_measure(evaluation)
    axes = panel(figure, "epoch", label)
    members = _main_members(fit)
    entries = list[tuple[Artist, str]]()
    epochs = np.fmax.reduce(fit.history.epochs[:, members], axis=1)
    numbers = pd.DataFrame({"epoch": epochs}).dropna()
    for name, curve, colour in (("training", "error/train", BLUE), ("validation", "error/validation", RED)):
        if _has(fit, curve):  # a member that has stopped counts with its last value
            errors = pd.DataFrame(fit.history.curves[curve][:, members] * factor).ffill()
            mean, low, high = (errors.agg(kind, axis=1)[numbers.index] for kind in ("mean", "min", "max"))
            axes.fill_between(numbers.epoch, low, high, color=colour, alpha=0.15, linewidth=0)
            entries.append(
                (axes.plot(numbers.epoch, mean, c=colour, marker="o" if len(numbers) == 1 else "")[0], name)
            )
            numbers[[name, f"{name}, lowest", f"{name}, highest"]] = np.column_stack([mean, low, high])
    kept = np.unique([fit.members[i].kept_epoch for i in members[:_MOST_MEMBERS]])
    marks = [axes.axvline(epoch, color=ink(), linewidth=0.7, linestyle=":") for epoch in kept]
    span = f"epoch {kept[0]:,}" if len(kept) == 1 else f"epochs {kept[0]:,} to {kept[-1]:,}"
    entries.append((marks[0], f"kept: {span}"))
    numbers["first kept epoch"] = kept[0]
    numbers["last kept epoch"] = kept[-1]
    if factor != 1 and (goals := [snapshot.goal for snapshot in fit.snapshots if snapshot.goal]):
        lines = [axes.axhline(goal, color=ink(), linewidth=0.6, linestyle=(0, (4, 3))) for goal in goals]
        entries.append((lines[0], "error goals"))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    log_y(axes)
    legend(figure, entries)
    return numbers


def _numbers(fit: FitRecord, *curves: str) -> pd.DataFrame:
    members = sorted(_members(fit))
    history = fit.history
    columns = {"epoch": history.epochs} | {name: history.curves[name] for name in curves}
    frame = pd.DataFrame({"network": np.repeat(members, len(history.epochs)) + 1})
    return frame.assign(**{name: values[:, members].T.ravel() for name, values in columns.items()}).dropna()


def _nodes(fit: FitRecord, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, "epoch", "hidden nodes")
    _lines(axes, fit, "nodes", BLUE, steps=True)
    starts = [sum(sizes) for sizes in fit.starting_sizes]
    left = {member: starts[member] for member in _members(fit)}
    marks: dict[str, list[tuple[int, int]]] = {}
    for removal in sorted(fit.removals, key=lambda removal: removal.epoch):
        if removal.member in left:
            left[removal.member] -= 1
            marks.setdefault(removal.rule, []).append((removal.epoch, left[removal.member]))
    entries = []
    for rule, points in marks.items():
        marker, colour = _RULES.get(rule, ("D", ink()))
        entries.append((axes.plot(*np.transpose(points), marker, color=colour, markersize=2.5)[0], rule))
    axes.set_ylim(0, 1.06 * max(starts))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    if entries:
        legend(figure, entries)
    return _numbers(fit, "nodes")


def _rate(fit: FitRecord, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, "epoch", "learning rate")
    _lines(axes, fit, "rate", BLUE)
    log_y(axes)
    return _numbers(fit, "rate")


def _iga_error(fit: FitRecord, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, "generation", "training error")
    curves = [(name, colour) for name, colour in (("mean", RED), ("best", BLUE)) if _has(fit, f"iga/{name}")]
    entries = [(_lines(axes, fit, f"iga/{name}", colour), name) for name, colour in curves]
    log_y(axes)
    legend(figure, entries)
    return _numbers(fit, *(f"iga/{name}" for name, _ in curves))


def _diversity(fit: FitRecord, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, "generation", "diversity")
    _lines(axes, fit, "iga/diversity", BLUE)
    axes.set_ylim(bottom=0)
    return _numbers(fit, "iga/diversity")


def _sizes(search: Search, figure: Figure) -> pd.DataFrame:
    trials = sorted(search.trials, key=lambda trial: sum(trial.hidden))
    nodes, errors = np.array([(sum(trial.hidden), trial.error) for trial in trials]).T
    unit, label = in_units(search.measure, errors)
    axes = panel(figure, "hidden nodes", label)
    chosen = [trial.chosen for trial in trials]
    (tried,) = axes.plot(nodes, errors / unit, "o-")
    (best,) = axes.plot(nodes[chosen], errors[chosen] / unit, "o", color=RED, markersize=8)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    legend(figure, [(tried, "tried"), (best, "chosen")])
    return pd.DataFrame({"hidden nodes": nodes, search.measure: errors, "chosen": chosen})


def _candidates(search: Search, figure: Figure) -> pd.DataFrame:
    trials = sorted(search.trials, key=lambda trial: (not trial.chosen, np.isnan(trial.error), trial.error))
    trials = trials[:_MOST_TRIALS]
    names = [shortened(trial.name, 36) + (f", {trial.share:.0%}" if trial.share else "") for trial in trials]
    errors = np.array([trial.error for trial in trials])
    unit, label = in_units(search.measure, errors)
    left = 0.25 + LETTER * max(map(width, names))
    axes = panel(figure, label, "", size=(4.7 - left, 0.2 * max(len(trials), 6)), left=left)
    axes.barh(
        range(len(trials)), errors / unit, 0.65, color=[RED if trial.chosen else GREY for trial in trials]
    )
    axes.set_yticks(range(len(trials)), names)
    axes.set_ylim(len(trials) - 0.4, -0.6)
    axes.yaxis.grid(False)
    return pd.DataFrame(
        [(trial.name, trial.error, trial.share) for trial in trials],
        columns=["candidate", search.measure, "share"],
    )
