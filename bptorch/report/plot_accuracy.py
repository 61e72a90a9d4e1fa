"""Plots that set predictions beside actual values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.sampling import sample
from bptorch.forecast.windows import future_rows, time_labels
from bptorch.report.figures import BLUE, GREEN, GREY, INK, LETTER, RED, in_units, legend, panel, panels
from bptorch.report.plot import MOST_TARGETS, Plot, for_target, portion
from bptorch.report.text import shortened, width

SPLITS = {"train": ("training", BLUE), "test": ("test", RED)}
_MOST_POINTS = 2000  # of each split, in a scatter plot
_MOST_ROWS = 200  # of each split, side by side
_MOST_STEPS = 600  # of a series
_MOST_CLASSES = 30
_BAND: dict[str, Any] = {"color": RED, "alpha": 0.15, "linewidth": 0}


def accuracy_plots(evaluation: Evaluation) -> Iterator[Plot]:
    names = evaluation.fit.model.targets.names
    rows, rows_note = chosen_rows(evaluation, _MOST_ROWS)
    if evaluation.classes is not None:
        caption = f"The {SPLITS[evaluation.held_out][0]} rows, counted by actual and predicted class."
        limit = portion(_MOST_CLASSES, len(evaluation.classes), "classes, the commonest")
        yield Plot(
            "confusion", "Confusion matrix", caption + limit, partial(_confusion, evaluation), main=True
        )
        caption = f"Rows stand in the order of their actual class.{rows_note}{limit}"
        yield Plot(
            "by_row", "Actual and predicted by row", caption, partial(_classes_by_row, evaluation, rows)
        )
        return
    points, note = chosen_rows(evaluation, _MOST_POINTS)
    for target in range(min(len(names), MOST_TARGETS)):
        if evaluation.dataset.window is None:
            draw = partial(_by_row, evaluation, rows, target)
            caption = f"Rows stand in the order of the table.{rows_note}"
            first = Plot("by_row", "Actual and predicted by row", caption, draw, wide=True)
        else:
            caption = "Each point is predicted from the actual values before it."
            caption += portion(_MOST_STEPS, len(evaluation.actual), "rows, the latest")
            first = Plot("forecast", "Forecast", caption, partial(_series, evaluation, target), True, True)
        scatter, residuals = (partial(one, evaluation, points, target) for one in (_scatter, _residuals))
        on_line = f"A perfect prediction lies on the line.{note}"
        pattern = f"Actual minus predicted. A curve or a funnel is a pattern that the model misses.{note}"
        for plot in (
            first,
            Plot("predicted_actual", "Predicted against actual", on_line, scatter, main=True),
            Plot("residuals", "Residuals", pattern, residuals, main=True),
        ):
            yield for_target(plot, names, target)


def chosen_rows(evaluation: Evaluation, most: int) -> tuple[dict[str, np.ndarray], str]:
    """The rows to draw of each split that has any, and a sentence if they are not all."""
    every = {split: rows for split in SPLITS if len(rows := evaluation.dataset.rows(split))}
    cut = [f"{len(rows):,} {SPLITS[split][0]} rows" for split, rows in every.items() if len(rows) > most]
    note = f" Drawn: a sample of {most:,} from the {' and from the '.join(cut)}." if cut else ""
    return {split: sample(rows, most, evaluation.seed) for split, rows in every.items()}, note


def _columns(evaluation: Evaluation, target: int) -> tuple[np.ndarray, np.ndarray, float | None, str]:
    """Actual and predicted values and the interval's half-width, in the unit that the label names."""
    model = evaluation.fit.model
    unit, label = in_units(model.targets.names[target], evaluation.actual[:, target], 28)
    half = None if (margin := model.margin()) is None else margin[target] / unit
    return evaluation.actual[:, target] / unit, evaluation.predicted[:, target] / unit, half, label


def interval_label(evaluation: Evaluation) -> str:
    return f"{evaluation.intervals['level']:.0%} interval" if evaluation.intervals else ""


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, split: str) -> tuple[Artist, str]:
    label, colour = SPLITS[split]
    size, alpha = (4, 0.8) if len(x) < 300 else (3, 0.5) if len(x) < 1000 else (2, 0.45)
    marker = "o" if split == "train" else "D"
    axes.plot(x, y, marker, color=colour, markersize=size, alpha=alpha, markeredgewidth=0)
    return axes.plot([], [], marker, color=colour)[0], label


def _scatter(evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure) -> None:
    actual, predicted, _, label = _columns(evaluation, target)
    axes = panel(figure, f"actual {label}", f"predicted {label}")
    entries = [_dots(axes, actual[some], predicted[some], split) for split, some in rows.items()]
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    ends = min(left, low), max(right, high)
    axes.plot(ends, ends, color=INK, linewidth=0.7)
    axes.set(xlim=ends, ylim=ends)
    legend(figure, entries)


def _residuals(evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure) -> None:
    _, predicted, _, label = _columns(evaluation, target)
    errors = evaluation.actual[:, target] - evaluation.predicted[:, target]
    unit, side_label = in_units("residual", errors)
    errors = errors / unit
    axes = panel(figure, f"predicted {label}", side_label, size=(3.3, 2.6), right=0.82)
    entries = [_dots(axes, predicted[some], errors[some], split) for split, some in rows.items()]
    axes.axhline(0, color=INK, linewidth=0.7)
    if (margin := evaluation.fit.model.margin()) is not None:
        for sign in (-1, 1):
            line = axes.axhline(sign * margin[target] / unit, color=INK, linewidth=0.6, linestyle=(0, (4, 3)))
        entries.append((line, interval_label(evaluation)))
    side, edges = axes.inset_axes((1.03, 0, 0.19, 1)), np.linspace(*axes.get_ylim(), 17)
    for split in rows:
        some = errors[evaluation.dataset.rows(split)]
        shares = np.histogram(some, edges)[0] / len(some)
        side.stairs(shares, edges, orientation="horizontal", fill=True, color=SPLITS[split][1], alpha=0.5)
    side.set_ylim(axes.get_ylim())
    side.set_axis_off()
    legend(figure, entries)


def _label_rows(axes: Axes, labels: np.ndarray, count: int) -> None:
    """Ticks for points that stand at 0, 1, 2 and so on."""
    ticks = [int(at) for at in MaxNLocator(count, integer=True).tick_values(0, max(len(labels) - 1, 1))]
    ticks = [at for at in ticks if 0 <= at < len(labels)]
    axes.set_xticks(ticks, [shortened(labels[at], 19) for at in ticks])


def _by_row(evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure) -> None:
    actual, predicted, half, label = _columns(evaluation, target)
    entries: list[tuple[Artist, str]] = []
    for axes, (split, some) in zip(panels(figure, len(rows), size=(6.4, 1.5)), rows.items(), strict=True):
        x = np.arange(len(some))
        (dots,) = axes.plot(x, actual[some], "o-", color=INK, markersize=2.5, linewidth=0.5)
        (line,) = axes.plot(x, predicted[some], "x-", color=RED, markersize=3, linewidth=0.7)
        entries = [(dots, "actual"), (line, "predicted")]
        if half is not None and split == "test":
            band = axes.fill_between(x, predicted[some] - half, predicted[some] + half, **_BAND)
            entries.append((band, interval_label(evaluation)))
        axes.set(xlabel=f"{SPLITS[split][0]} row", ylabel=shortened(label, 26), xmargin=0.01)
        _label_rows(axes, evaluation.dataset.cells.index.to_numpy()[some], 8)
    legend(figure, entries)


def _series(evaluation: Evaluation, target: int, figure: Figure) -> None:
    actual, predicted, half, label = _columns(evaluation, target)
    heading, times = time_labels(evaluation.dataset)
    future = np.isin(np.arange(len(actual)), future_rows(evaluation.dataset))
    actual, predicted, times, future, split = (
        values[-_MOST_STEPS:] for values in (actual, predicted, times, future, evaluation.dataset.split)
    )
    axes, x = panel(figure, shortened(heading, 40), label, size=(6.3, 2.8), right=0.32), np.arange(len(times))
    entries: list[tuple[Artist, str]] = [(axes.plot(x, actual, ".-", color=INK, lw=0.7, ms=3)[0], "actual")]
    for name, (words, colour) in SPLITS.items():
        if (part := split == name).any():
            marker, words = "o" if part.sum() < 4 else "", f"predicted ({words})"
            entries.append(
                (axes.plot(x, np.where(part, predicted, np.nan), marker=marker, c=colour)[0], words)
            )
    ahead = axes.errorbar(x[future], predicted[future], half, fmt="o-", color=GREEN, elinewidth=0.8, ms=4)
    entries.append((ahead.lines[0], "beyond the file"))
    if half is not None and (test := split == "test").any():
        band = axes.fill_between(x, predicted - half, predicted + half, where=test, **_BAND)
        entries.append((band, interval_label(evaluation)))
    axes.set_xmargin(0.02)
    _label_rows(axes, times, 8 if len(str(times[0])) <= 7 else 6 if len(str(times[0])) <= 10 else 3)
    legend(figure, entries)


def _shown_classes(evaluation: Evaluation) -> tuple[np.ndarray, list[str]]:
    """The place of each class in a plot, and the places' labels. The rarest classes share the last."""
    classes = evaluation.classes or []
    counts = np.bincount(evaluation.actual[evaluation.actual >= 0], minlength=len(classes))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    places = np.full(len(classes), len(shown))
    places[shown] = np.arange(len(shown))
    return places, [shortened(classes[i], 18) for i in shown] + ["(others)"] * (len(shown) < len(classes))


def _confusion(evaluation: Evaluation, figure: Figure) -> None:
    rows, (places, labels) = evaluation.dataset.rows(evaluation.held_out), _shown_classes(evaluation)
    count, room = len(labels), LETTER * max(map(width, labels))
    counts = np.zeros((count, count), dtype=int)
    np.add.at(counts, (places[evaluation.actual[rows]], places[evaluation.predicted[rows]]), 1)
    side = max(3.2, count * (0.08 + LETTER * max(len(str(counts.max())), 2)))
    upright = room > side / count
    (axes,) = panels(figure, size=(side, side), left=0.5 + room, bottom=0.45 + room if upright else 0.5)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    edges = np.arange(count + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=1)
    for (row, column), cell in np.ndenumerate(counts):
        if cell or count <= 5:
            colour = "white" if shares[row, column] > 0.6 else INK if cell else GREY
            axes.text(column, row, str(cell), ha="center", va="center", c=colour, size=8 if count > 5 else 11)
    axes.set_xticks(range(count), labels, rotation=90 if upright else 0)
    axes.set_yticks(range(count), labels)
    axes.set(xlabel="predicted", ylabel="actual", ylim=(count - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)


def _classes_by_row(evaluation: Evaluation, rows: dict[str, np.ndarray], figure: Figure) -> None:
    places, labels = _shown_classes(evaluation)
    left = 0.25 + LETTER * max(map(width, labels))
    made = panels(figure, len(rows), size=(4.7 - left, max(1.2, 0.15 * len(labels))), left=left)
    for axes, (split, some) in zip(made, rows.items(), strict=True):
        some = some[np.argsort(places[evaluation.actual[some]], kind="stable")]
        actual, predicted, x = (
            evaluation.actual[some],
            evaluation.predicted[some],
            np.arange(1, len(some) + 1),
        )
        right = actual == predicted
        entries = [
            (axes.plot(x, places[actual], "o", color=GREY, fillstyle="none", ms=5, mew=0.6)[0], "actual"),
            (axes.plot(x[right], places[predicted[right]], ".", color=BLUE)[0], "predicted right"),
            (axes.plot(x[~right], places[predicted[~right]], "x", color=RED, ms=4)[0], "predicted wrong"),
        ]
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"{SPLITS[split][0]} rows", ylim=(len(labels) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    legend(figure, entries)
