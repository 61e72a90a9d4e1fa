"""Plots that set predictions beside actual values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.scores import of_target
from bptorch.forecast.windows import future_rows, time_labels
from bptorch.report.figures import in_units, legend, panel, panels
from bptorch.report.plot import MOST_TARGETS, Plot, for_target, portion
from bptorch.report.style import BLUE, GREEN, RED, ink
from bptorch.report.text import number, ratio, shortened
from bptorch.sampling import sample

SPLITS = {"train": ("training", BLUE), "test": ("test", RED), "cross_validation": ("held-out", BLUE)}
_MOST_POINTS = 2000  # of each split, in a scatter plot
MOST_ROWS = 200  # of each split, side by side
_MOST_STEPS = 600  # of a series
_BAND: dict[str, Any] = {"color": RED, "alpha": 0.15, "linewidth": 0}


def accuracy_plots(evaluation: Evaluation) -> Iterator[Plot]:
    names = evaluation.fit.model.targets.names
    rows, rows_note = chosen_rows(evaluation, MOST_ROWS)
    points, note = chosen_rows(evaluation, _MOST_POINTS)
    for target in range(min(len(names), MOST_TARGETS)):
        if evaluation.dataset.window is None:
            draw = partial(_by_row, evaluation, rows, target)
            caption = f"Rows are in the order of the table.{rows_note}"
            first = Plot("by_row", "Actual and predicted by row", caption, draw, wide=True)
        else:
            caption = "Each point is predicted from the actual values a horizon before it."
            caption += " The future steps are predicted from the latest values."
            caption += portion(_MOST_STEPS, len(evaluation.actual), "rows, the latest")
            first = Plot("forecast", "Forecast", caption, partial(_series, evaluation, target), True, True)
        scatter, residuals = (
            partial(drawing, evaluation, points, target) for drawing in (_scatter, _residuals)
        )
        on_line = f"A perfect prediction lies on the line.{note}"
        pattern = f"Actual minus predicted. A curve is a pattern that the model misses.{note}"
        plots = [
            Plot("predicted_actual", "Predicted against actual", on_line, scatter, main=True),
            Plot("residuals", "Residuals", pattern, residuals, main=True),
        ]
        for plot in [first, *plots] if evaluation.dataset.window else [*plots, first]:
            yield for_target(plot, names, target)


def chosen_rows(evaluation: Evaluation, most: int) -> tuple[dict[str, np.ndarray], str]:
    """The rows to draw of each split that has any, and a sentence if they are not all."""
    every = {split: rows for split in SPLITS if len(rows := evaluation.rows(split))}
    if evaluation.kind == "cross_validation":  # training rows are then those that a warm start had seen
        every.pop("train", None)
    cut = [f"{len(rows):,} {SPLITS[split][0]} rows" for split, rows in every.items() if len(rows) > most]
    note = f" Drawn: a sample of {most:,} from the {' and from the '.join(cut)}." if cut else ""
    return {split: sample(rows, most, evaluation.seed) for split, rows in every.items()}, note


def _columns(evaluation: Evaluation, target: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, str]:
    """Actual and predicted values and the intervals' margins, in the unit that the label names."""
    model = evaluation.fit.model
    unit, label = in_units(model.targets.names[target], evaluation.actual[:, target], 28)
    margins = None if evaluation.margins is None else evaluation.margins[:, target] / unit
    return evaluation.actual[:, target] / unit, evaluation.predicted[:, target] / unit, margins, label


def listed_rows(evaluation: Evaluation, rows: dict[str, np.ndarray]) -> tuple[np.ndarray, pd.DataFrame]:
    """The rows of all splits, and the start of a plot's numbers: each one's number and split."""
    all_rows = np.concatenate(list(rows.values()))
    return all_rows, pd.DataFrame(
        {"row": evaluation.dataset.cells.index[all_rows], "split": evaluation.split[all_rows]}
    )


def _numbers(evaluation: Evaluation, rows: dict[str, np.ndarray], target: int) -> pd.DataFrame:
    all_rows, frame = listed_rows(evaluation, rows)
    actual, predicted = evaluation.actual[all_rows, target], evaluation.predicted[all_rows, target]
    frame = frame.assign(actual=actual, predicted=predicted, residual=actual - predicted)
    if evaluation.margins is None:
        return frame
    below, above = evaluation.margins[all_rows, target].T
    return frame.assign(lower=predicted - below, upper=predicted + above)


def interval_label(evaluation: Evaluation) -> str:
    return f"{evaluation.intervals['level']:.0%} interval" if evaluation.intervals else ""


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, split: str) -> tuple[Artist, str]:
    label, colour = SPLITS[split]
    size, alpha = (4, 0.8) if len(x) < 300 else (3, 0.5) if len(x) < 1000 else (2, 0.45)
    marker = "D" if split == "test" else "o"
    axes.plot(x, y, marker, color=colour, markersize=size, alpha=alpha, markeredgewidth=0)
    return axes.plot([], [], marker, color=colour)[0], label


def _scatter(
    evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure
) -> pd.DataFrame:
    actual, predicted, _, label = _columns(evaluation, target)
    axes = panel(figure, f"actual {label}", f"predicted {label}", size=(3.3, 3.1))
    entries = [
        _dots(axes, actual[split_rows], predicted[split_rows], split) for split, split_rows in rows.items()
    ]
    left, right = axes.get_xlim()
    low, high = axes.get_ylim()
    ends = min(left, low), max(right, high)
    axes.plot(ends, ends, color=ink(), linewidth=0.7)
    axes.set(xlim=ends, ylim=ends)
    name = evaluation.fit.model.targets.names[target]
    lines = []
    for split in reversed(rows):
        key = (
            "train"
            if split == "train"
            else "test_without_wild"
            if "test_without_wild" in evaluation.scores
            else "test"
        )
        if scores := evaluation.scores[key]:
            target_scores = of_target(scores, name)
            fit = "" if target_scores["r2"] is None else f"R² = {ratio(target_scores['r2'], 3)}, "
            lines.append(f"{SPLITS[split][0]}: {fit}RMSE = {number(target_scores['rmse'], 3)}")
    axes.text(
        0.025, 0.975, "\n".join(lines), transform=axes.transAxes, va="top", size="small", linespacing=1.5
    )
    legend(figure, entries)
    return _numbers(evaluation, rows, target)


def _residuals(
    evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure
) -> pd.DataFrame:
    _, predicted, _, label = _columns(evaluation, target)
    errors = evaluation.actual[:, target] - evaluation.predicted[:, target]
    unit, side_label = in_units("residual", errors)
    errors = errors / unit
    axes = panel(figure, f"predicted {label}", side_label, size=(3.3, 2.6), right=0.82)
    entries = [
        _dots(axes, predicted[split_rows], errors[split_rows], split) for split, split_rows in rows.items()
    ]
    axes.axhline(0, color=ink(), linewidth=0.7)
    if evaluation.margins is not None:
        all_rows = np.concatenate(list(rows.values()))
        parts = np.array_split(all_rows[np.argsort(predicted[all_rows])], min(1 + len(all_rows) // 25, 8))
        x = [
            predicted[parts[0][0]],
            *(np.median(predicted[part]) for part in parts),
            predicted[parts[-1][-1]],
        ]
        for end, sign in enumerate((-1, 1)):
            margins = [sign * np.median(evaluation.margins[part, target, end]) / unit for part in parts]
            y = np.pad(margins, 1, "edge")
            if target in evaluation.fit.model.uncertainty.relative:
                # The margin is a fraction of the prediction, so it is scaled out to both ends.
                y[[0, -1]] *= np.divide([x[0], x[-1]], [x[1], x[-2]])
            (line,) = axes.plot(x, y, color=ink(), linewidth=0.6, linestyle=(0, (4, 3)))
        entries.append((line, f"typical {interval_label(evaluation)}"))
    side = axes.inset_axes((1.03, 0, 0.19, 1))
    edges = np.linspace(*axes.get_ylim(), 17)
    for split in rows:
        split_errors = errors[evaluation.rows(split)]
        frequencies = np.histogram(split_errors, edges)[0] / len(split_errors)
        side.stairs(
            frequencies, edges, orientation="horizontal", fill=True, color=SPLITS[split][1], alpha=0.5
        )
    side.set_ylim(axes.get_ylim())
    side.set_axis_off()
    legend(figure, entries)
    return _numbers(evaluation, rows, target)


def _label_rows(axes: Axes, labels: np.ndarray, count: int) -> None:
    """Ticks for points that are at 0, 1, 2 and so on."""
    ticks = [int(at) for at in MaxNLocator(count, integer=True).tick_values(0, max(len(labels) - 1, 1))]
    ticks = [at for at in ticks if 0 <= at < len(labels)]
    axes.set_xticks(ticks, [shortened(labels[at], 19) for at in ticks])


def _by_row(evaluation: Evaluation, rows: dict[str, np.ndarray], target: int, figure: Figure) -> pd.DataFrame:
    actual, predicted, margins, label = _columns(evaluation, target)
    entries: list[tuple[Artist, str]] = []
    for axes, (split, split_rows) in zip(
        panels(figure, len(rows), size=(6.4, 1.5)), rows.items(), strict=True
    ):
        x = np.arange(len(split_rows))
        (dots,) = axes.plot(x, actual[split_rows], "o-", color=ink(), markersize=2.5, linewidth=0.5)
        (line,) = axes.plot(x, predicted[split_rows], "x-", color=RED, markersize=3, linewidth=0.7)
        entries = [(dots, "actual"), (line, "predicted")]
        if margins is not None and split != "train":
            band = axes.fill_between(
                x,
                predicted[split_rows] - margins[split_rows, 0],
                predicted[split_rows] + margins[split_rows, 1],
                **_BAND,
            )
            entries.append((band, interval_label(evaluation)))
        axes.set(
            xlabel=f"{SPLITS[split][0]} rows, by their number in the table",
            ylabel=shortened(label, 26),
            xmargin=0.01,
        )
        _label_rows(axes, evaluation.dataset.cells.index.to_numpy()[split_rows], 8)
    legend(figure, entries)
    return _numbers(evaluation, rows, target)


def _series(evaluation: Evaluation, target: int, figure: Figure) -> pd.DataFrame:
    actual, predicted, margins, label = _columns(evaluation, target)
    heading, times = time_labels(evaluation.dataset)
    future = np.isin(np.arange(len(actual)), future_rows(evaluation.dataset))
    margins = None if margins is None else margins[-_MOST_STEPS:]
    actual, predicted, times, future, split = (
        values[-_MOST_STEPS:] for values in (actual, predicted, times, future, evaluation.dataset.split)
    )
    axes = panel(figure, shortened(heading, 40), label, size=(6.3, 2.8), right=0.32)
    x = np.arange(len(times))
    entries: list[tuple[Artist, str]] = [(axes.plot(x, actual, ".-", color=ink(), lw=0.7, ms=3)[0], "actual")]
    for name, (words, colour) in SPLITS.items():
        if (part := split == name).any():
            marker = "o" if part.sum() < 4 else ""
            words = f"predicted ({words})"
            entries.append(
                (axes.plot(x, np.where(part, predicted, np.nan), marker=marker, c=colour)[0], words)
            )
    ahead = axes.errorbar(
        x[future],
        predicted[future],
        None if margins is None else margins[future].T,
        fmt="o-",
        color=GREEN,
        ecolor=(GREEN, 1 if future.sum() < 25 else 0.25),
        elinewidth=0.8,
        ms=4 if future.sum() < 25 else 0,
    )
    entries.append((ahead.lines[0], "beyond the file"))
    if margins is not None and (test := split == "test").any():
        band = axes.fill_between(x, predicted - margins[:, 0], predicted + margins[:, 1], where=test, **_BAND)
        entries.append((band, interval_label(evaluation)))
    axes.set_xmargin(0.02)
    _label_rows(axes, times, 8 if len(str(times[0])) <= 7 else 6 if len(str(times[0])) <= 10 else 3)
    legend(figure, entries)
    return _numbers(evaluation, {"": np.arange(len(evaluation.actual))[-_MOST_STEPS:]}, target).assign(
        time=times
    )
