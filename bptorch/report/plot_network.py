"""A diagram of the network after pruning."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from bptorch.evaluation.evaluate import Evaluation
from bptorch.inference.model import Model
from bptorch.report.figures import LETTER, legend, panels
from bptorch.report.plot import Plot
from bptorch.report.style import BLUE, RED, ink
from bptorch.report.text import shortened, width

_MOST_NODES = 24  # of a layer


def network_plots(evaluation: Evaluation) -> Iterator[Plot]:
    model = evaluation.fit.model
    caption = f"The first of the {len(model.members):,} networks. " if len(model.members) > 1 else ""
    if len(model.parts) > 1:
        part = model.parts[0]
        caption += f"It is in the part '{part.name}', whose stacking weight is {part.share:.0%}. "
    caption += "A thicker line is a larger weight within its layer; thresholds (biases) are not drawn."
    if any(max(layer.weight.shape) > _MOST_NODES for layer in model.members[0]):
        caption += f" A larger layer shows the {_MOST_NODES} nodes with the largest weights."
    title = "The network after pruning" if evaluation.fit.removals else "The network"
    yield Plot("network", title, caption, partial(_diagram, model), main=True)


def _diagram(model: Model, figure: Figure) -> pd.DataFrame:
    weights = [layer.weight for layer in model.members[0]]
    strengths = [*(np.abs(weight).sum(axis=0) for weight in weights), np.abs(weights[-1]).sum(axis=1)]
    shown = [np.sort(np.argsort(-strength, kind="stable")[:_MOST_NODES]) for strength in strengths]
    features = model.feature_names
    outputs = model.targets.classes or model.targets.names
    outputs = [f"log {name}" if i in model.parts[0].logs else f"{name}" for i, name in enumerate(outputs)]
    ends = [[shortened(features[i], 22) for i in shown[0]], [shortened(outputs[i], 16) for i in shown[-1]]]
    left, right = (0.2 + LETTER * max(map(width, names)) for names in ends)
    tallest = max(map(len, shown))
    size = (max(4.9 - left - right, 0.7 * len(shown)), max(0.15 * tallest, 2.6))
    (axes,) = panels(figure, size=size, left=left, right=right, bottom=0.45)
    heights = [
        (np.arange(len(nodes)) - (len(nodes) - 1) / 2) / max(len(nodes), 0.5 * tallest) for nodes in shown
    ]

    for layer, weight in enumerate(weights):
        part = weight[np.ix_(shown[layer + 1], shown[layer])]
        sizes = np.abs(part).ravel() / (np.abs(part).max() or 1)
        links = [[(layer, a), (layer + 1, b)] for b in heights[layer + 1] for a in heights[layer]]
        colours = to_rgba_array([RED, BLUE])[(part.ravel() > 0).astype(int)]
        colours[:, 3] = 0.15 + 0.7 * sizes
        axes.add_collection(LineCollection(links, colors=colours, linewidths=0.2 + 1.6 * sizes))
    kinds = ["input", *[model.activation] * (len(weights) - 1), model.output]
    for layer, (y, strength, kind) in enumerate(zip(heights, strengths, kinds, strict=True)):
        diameter = min(14, 56 * size[1] / tallest)
        axes.plot([layer] * len(y), y, "o", ms=diameter, mfc="white", mec=ink(), mew=0.8, clip_on=False)
        count = f"{len(y)} of {len(strength):,}" if len(y) < len(strength) else str(len(y))
        axes.text(layer, 0.52, f"{count}\n{kind}", ha="center", va="top", size=8)
    gap = 0.14 * len(weights) / size[0]
    for x, side, y, names in (
        (-gap, "right", heights[0], ends[0]),
        (len(weights) + gap, "left", heights[-1], ends[1]),
    ):
        for height, name in zip(y, names, strict=True):
            axes.text(x, height, name, ha=side, va="center", size=8)
    axes.set(xlim=(0, len(weights)), ylim=(0.5, -0.5))
    axes.set_axis_off()
    signs = ((BLUE, "positive weight"), (RED, "negative weight"))
    legend(figure, [(axes.plot([], [], color=colour)[0], label) for colour, label in signs])
    return pd.concat(
        pd.DataFrame(
            {
                "layer": layer,
                "from": np.tile(before, len(nodes)) + 1,
                "to": nodes.repeat(len(before)) + 1,
                "weight": weight[np.ix_(nodes, before)].ravel(),
            }
        )
        for layer, (weight, before, nodes) in enumerate(zip(weights, shown, shown[1:], strict=False), start=1)
    )
