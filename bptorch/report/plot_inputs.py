"""Plots of each input's permutation importance, mean impact value and partial dependence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.importance import MIV_STEP, MOST_CATEGORIES, SHUFFLES, Importance, responses
from bptorch.report.figures import LETTER, in_units, legend, panels
from bptorch.report.plot import MOST_TARGETS, Plot, for_target, portion
from bptorch.report.plot_accuracy import SPLITS
from bptorch.report.style import BLUE, COLOURS, GREY, RED, ink
from bptorch.report.text import shortened, width

_MOST_BARS = 20
_MOST_CURVES = 12


def input_plots(evaluation: Evaluation, found: Importance) -> Iterator[Plot]:
    model = evaluation.fit.model
    classes = evaluation.fit.model.targets.classes
    if classes is None:
        effect = "rise in RMSE"
        answer = "the prediction"
    else:
        effect = "fall in the probability of the true class"
        answer = (
            f"the probability of {classes[-1]}"
            if len(classes) <= 2
            else "the class probability that moves most"
        )
    bars = (
        f"Permutation importance: the {effect} when an input is shuffled among {found.shuffled_rows:,} "
        f"{SPLITS[found.split][0]} rows, {SHUFFLES} times. Mean impact value (MIV): "
        f"the mean change in {answer} between an input {MIV_STEP:.0%} lower and {MIV_STEP:.0%} higher, "
        f"over {found.miv_rows:,} training rows."
    ) + portion(_MOST_BARS, len(model.inputs), "inputs, the most important")
    curves = "The mean prediction as one input crosses its training range and the others keep their values."
    curves += portion(_MOST_CURVES, len(model.inputs), "inputs, the most important")
    curves += portion(len(COLOURS), len(classes or []), "classes")
    if any(len(item.categories) > MOST_CATEGORIES for item in model.inputs):
        curves += f" An input shows its {MOST_CATEGORIES} commonest categories."
    for target in range(min(len(model.targets.names), MOST_TARGETS)):
        draw_bars, draw_curves = (partial(draw, evaluation, found, target) for draw in (_bars, _curves))
        for plot in (
            Plot("importance", "Importance of each input", bars, draw_bars, main=True, wide=True),
            Plot("response", "Partial dependence", curves, draw_curves, wide=len(model.inputs) > 2),
        ):
            yield for_target(plot, model.targets.names, target)


def _bars(evaluation: Evaluation, found: Importance, target: int, figure: Figure) -> pd.DataFrame:
    model = evaluation.fit.model
    order = found.order(target)[:_MOST_BARS]
    classes = evaluation.fit.model.targets.classes
    names = [shortened(model.inputs[i].name, 26) for i in order]
    places = np.arange(len(order))
    if classes is None or len(classes) <= 2:
        miv = found.miv[order, target if classes is None else -1]
        miv_label = "MIV"
    else:
        miv = np.abs(found.miv[order]).max(axis=1)
        miv_label = "largest |MIV| of a class"
    effect = "rise in RMSE" if classes is None else "fall in probability"
    left = 0.25 + LETTER * max(map(width, names))
    size = ((6.9 - left) / 2, 0.2 * max(len(order), 4))
    for axes, title, label, values in zip(
        panels(figure, 2, 2, size, left, gap=0.3),
        ("Permutation importance", "Mean impact value"),
        (effect, miv_label),
        (found.permutation[order, target], miv),
        strict=True,
    ):
        unit, label = in_units(label, values)
        lengths = np.where(np.isfinite(values), values / unit, 0)
        axes.barh(places, lengths, 0.65, color=np.where(values < 0, RED, BLUE))
        axes.axvline(0, color=ink(), linewidth=0.6)
        axes.set(title=title, xlabel=label, ylim=(len(order) - 0.4, -0.6), yticks=[])
        axes.xaxis.grid(True)
        axes.spines["left"].set_visible(False)
    for place, position in enumerate(order):
        if model.inputs[position].categories:
            note = axes.text(0.5, place, "a category has no MIV", ha="center", va="center", c=GREY, size=7)
            note.set(transform=axes.get_yaxis_transform(), bbox={"facecolor": "white", "lw": 0, "pad": 1})
    figure.axes[0].set_yticks(places, names)
    figure.axes[0].tick_params(axis="y", length=0)
    return pd.DataFrame(
        {
            "input": [model.inputs[i].name for i in order],
            effect: found.permutation[order, target],
            miv_label: miv,
        }
    )


def _curves(evaluation: Evaluation, found: Importance, target: int, figure: Figure) -> pd.DataFrame:
    model = evaluation.fit.model
    order = found.order(target)[:_MOST_CURVES]
    classes = evaluation.fit.model.targets.classes
    curves = responses(evaluation, order)
    outputs = slice(target, target + 1) if classes is None else slice(len(COLOURS))
    every = np.concatenate([curve.values[:, outputs] for curve in curves])
    unit, label = in_units(model.targets.names[target] if classes is None else "probability", every, 20)
    low, high = np.nanmin(every) / unit if classes is None else 0, np.nanmax(every) / unit
    extra = 0.06 * ((high - low) or abs(high) or 1)
    columns = len(order) if len(order) <= 4 else 3 if len(order) in (5, 6, 9) else 4
    size = ((6.6 if len(order) > 2 else 4.1) / columns - 0.25, 1.2 if len(order) > 4 else 1.8)
    room = int(size[0] / LETTER) + 2
    worded = [curve.settings for curve in curves if isinstance(curve.settings, list)]
    slanted = any(len(texts) * (min(max(map(width, texts)), 12) + 1) > room for texts in worded)
    turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    made = panels(figure, len(order), columns, size, bottom=0.7 if slanted else 0.33, gap=0.25)
    lines: list[Artist] = []
    for place, (axes, position, curve) in enumerate(zip(made, order, curves, strict=True)):
        name = model.inputs[position].name
        y = curve.values[:, outputs] / unit
        if isinstance(curve.settings, list):
            lines = list(axes.plot(y, "o", markersize=4.5))
            axes.set_xticks(range(len(y)), [shortened(text, 12) for text in curve.settings], size=7, **turn)
            axes.set(xlim=(-0.5, len(y) - 0.5), title=shortened(name, room))
        else:
            across, name = in_units(name, curve.settings, room)
            lines = list(axes.plot(curve.settings / across, y))
            axes.set_title(name)
        axes.set_ylim(low - extra, high + extra)
        if place % columns:
            axes.set_yticks([])
        else:
            axes.set_ylabel(label)
        ticks = [at for at in made[0].get_yticks() if low - extra < at < high + extra]
        axes.hlines(ticks, 0, 1, "#e6e6e6", linewidth=0.5, zorder=0, transform=axes.get_yaxis_transform())
    if classes is not None:
        legend(figure, [(line, str(name)) for line, name in zip(lines, classes, strict=False)])
    columns_drawn = (
        ["predicted"]
        if classes is None
        else [f"probability_{class_label}" for class_label in classes[outputs]]
    )
    return pd.concat(
        pd.DataFrame({"input": model.inputs[position].name, "value": curve.settings}).join(
            pd.DataFrame(curve.values[:, outputs], columns=columns_drawn)
        )
        for position, curve in zip(order, curves, strict=True)
    )
