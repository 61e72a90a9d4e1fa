"""Plots that set predicted classes beside actual ones."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bptorch.evaluation.evaluate import Evaluation
from bptorch.report.figures import LETTER, legend, panel, panels
from bptorch.report.plot import Plot, portion
from bptorch.report.plot_accuracy import MOST_ROWS, SPLITS, chosen_rows, listed_rows
from bptorch.report.style import BLUE, COLOURS, GREY, RED
from bptorch.report.text import shortened, width

_MOST_CLASSES = 30


def class_plots(evaluation: Evaluation) -> Iterator[Plot]:
    rows, note = chosen_rows(evaluation, MOST_ROWS)
    split = SPLITS[evaluation.held_out][0]
    limit = portion(_MOST_CLASSES, len(evaluation.classes or []), "classes, the commonest")
    caption = f"The {split} rows, counted by actual and predicted class. Darker is more of that row.{limit}"
    yield Plot("confusion", "Confusion matrix", caption, partial(_confusion, evaluation), main=True)
    caption = f"Rows are in the order of their actual class.{note}{limit}"
    yield Plot("by_row", "Actual and predicted by row", caption, partial(_classes_by_row, evaluation, rows))
    codes, counts = np.unique(evaluation.actual[evaluation.rows(evaluation.held_out)], return_counts=True)
    if len(codes) > 1:
        shown = np.sort(codes[np.argsort(counts, kind="stable")[: 1 if len(codes) == 2 else len(COLOURS)]])
        caption = f"One-vs-rest curves for the {split} rows, as the threshold on a class's probability falls."
        caption += portion(len(shown), len(codes), "classes, the rarest")
        yield Plot("roc", "ROC curves", caption, partial(_thresholds, evaluation, shown, True))
        yield Plot(
            "precision_recall",
            "Precision and recall",
            caption,
            partial(_thresholds, evaluation, shown, False),
        )


def _thresholds(evaluation: Evaluation, codes: np.ndarray, roc: bool, figure: Figure) -> pd.DataFrame:
    from sklearn.metrics import auc, precision_recall_curve, roc_curve  # slow to import

    axes = panel(figure, *(("false positive rate", "recall") if roc else ("recall", "precision")))
    rows = evaluation.rows(evaluation.held_out)
    entries = list[tuple[Artist, str]]()
    curves = []
    for code, colour in zip(codes, COLOURS, strict=False):
        belongs = evaluation.actual[rows] == code
        probabilities = evaluation.values[rows, code]
        label = shortened((evaluation.classes or [])[code], 16)
        if roc:
            false_rate, true_rate, _ = roc_curve(belongs, probabilities, drop_intermediate=False)
            (line,) = axes.plot(false_rate, true_rate, color=colour)
            label += f", AUC {auc(false_rate, true_rate):.3f}"
        else:
            precision, recall, _ = precision_recall_curve(belongs, probabilities)
            precision[-1] = precision[-2]  # with no row picked, it is undefined
            (line,) = axes.plot(recall[::-1], precision[::-1], color=colour, drawstyle="steps-pre")
        entries.append((line, label))
        points = pd.DataFrame(np.asarray(line.get_xydata()), columns=[axes.get_xlabel(), axes.get_ylabel()])
        curves.append(points.assign(**{"class": (evaluation.classes or [])[code]}))
    if roc:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle=(0, (4, 3)))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(figure, entries)
    return pd.concat(curves)


def _shown_classes(evaluation: Evaluation) -> tuple[np.ndarray, list[str]]:
    """Each class's position in a plot, and the labels. The rarest classes are merged in the last."""
    classes = evaluation.classes or []
    counts = np.bincount(evaluation.actual[evaluation.actual >= 0], minlength=len(classes))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    places = np.full(len(classes), len(shown))
    places[shown] = np.arange(len(shown))
    return places, [shortened(classes[i], 18) for i in shown] + (
        ["(others)"] if len(shown) < len(classes) else []
    )


def _confusion(evaluation: Evaluation, figure: Figure) -> pd.DataFrame:
    rows = evaluation.rows(evaluation.held_out)
    places, labels = _shown_classes(evaluation)
    count = len(labels)
    room = LETTER * max(map(width, labels))
    counts = np.zeros((count, count), dtype=int)
    np.add.at(counts, (places[evaluation.actual[rows]], places[evaluation.predicted[rows]]), 1)
    side = max(3.2, count * (0.08 + LETTER * max(len(str(counts.max())), 2)))
    upright = room > side / count
    (axes,) = panels(figure, size=(side, side), left=0.5 + room, bottom=0.45 + room if upright else 0.5)
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    edges = np.arange(count + 1) - 0.5
    axes.pcolormesh(edges, edges, fractions, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=1)
    for (row, column), cell in np.ndenumerate(counts):
        if cell or count <= 5:
            colour = "white" if fractions[row, column] > 0.6 else "black" if cell else GREY
            axes.text(column, row, str(cell), ha="center", va="center", c=colour, size=8 if count > 5 else 11)
    axes.set_xticks(range(count), labels, rotation=90 if upright else 0)
    axes.set_yticks(range(count), labels)
    axes.set(xlabel="predicted", ylabel="actual", ylim=(count - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)
    return pd.DataFrame(
        counts, pd.Index(labels, name="actual"), [f"predicted {label}" for label in labels]
    ).reset_index()


def _classes_by_row(evaluation: Evaluation, rows: dict[str, np.ndarray], figure: Figure) -> pd.DataFrame:
    places, labels = _shown_classes(evaluation)
    left = 0.25 + LETTER * max(map(width, labels))
    made = panels(figure, len(rows), size=(4.7 - left, max(1.2, 0.15 * len(labels))), left=left)
    for axes, (split, some) in zip(made, rows.items(), strict=True):
        some = some[np.argsort(places[evaluation.actual[some]], kind="stable")]
        actual = evaluation.actual[some]
        predicted = evaluation.predicted[some]
        x = np.arange(1, len(some) + 1)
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
    some, frame = listed_rows(evaluation, rows)
    classes = np.array(evaluation.classes, object)
    return frame.assign(
        actual=classes[evaluation.actual[some]], predicted=classes[evaluation.predicted[some]]
    )
