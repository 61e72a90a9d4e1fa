"""The fitted function itself: a curve for one numeric input, a surface for two."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from bptorch.evaluation.evaluate import Evaluation
from bptorch.inference.model import Model
from bptorch.report.figures import in_units, legend, panel, panels
from bptorch.report.plot import MOST_TARGETS, Plot, for_target, portion
from bptorch.report.plot_accuracy import SPLITS, chosen_rows, interval_label
from bptorch.report.style import COLOURS, GREY, RED, ink
from bptorch.report.text import number, shortened

_MOST_POINTS = 600
_MOST_LABELS = 12
_CURVE_POINTS = 401
_SURFACE_POINTS = 41  # a side
_FINEST_GRID = 201


def is_drawn_whole(model: Model) -> bool:
    return len(model.inputs) <= 2 and not any(item.categories for item in model.inputs)


def function_plots(evaluation: Evaluation) -> Iterator[Plot]:
    model = evaluation.fit.model
    if not is_drawn_whole(model):
        return
    rows, note = chosen_rows(evaluation, _MOST_POINTS)
    grid = _test_grid(evaluation)
    if "cross_validation" in rows:  # these plots show the final model, which was trained on those rows
        rows = {"train": rows["cross_validation"]}
    if grid is not None:
        rows = {"train": rows["train"]}
        note = portion(_MOST_POINTS, len(evaluation.dataset.rows("train")), "rows")
    single = len(model.inputs) == 1
    names = model.targets.names
    if evaluation.classes is not None:
        draw, title = (_probabilities, "Class probabilities") if single else (_regions, "Decision regions")
        if single:
            note += " The marks below the curves are the rows of each class."
        note += portion(len(COLOURS), len(evaluation.classes), "classes")
    else:
        draw, title = (_curve, "Fitted curve") if single else (_surface, "Fitted surface")
    for target in range(min(len(names), MOST_TARGETS)):
        view = _View(evaluation, rows, grid, target)
        plots = [Plot("fit", title, f"The final model.{note}", partial(draw, view, model, ""), main=True)]
        if draw is _surface:
            caption = f"The same surface from above. Each dot has the colour of its actual value.{note}"
            if len(rows["train"]) <= _MOST_LABELS:
                caption += " The numbers are predictions."
            plots.append(Plot("fit_contours", "Contours", caption, partial(_contours, view)))
            if grid is not None:
                plots.append(
                    Plot("target", "Target surface", "The test rows.", partial(_surface, view, None, ""))
                )
        for position, snapshot in enumerate(evaluation.fit.snapshots):
            name = "fit_before_training" if snapshot.goal is None else f"fit_goal_{snapshot.goal:g}"
            heading = "Before training" if snapshot.goal is None else f"Error goal {snapshot.goal:g}"
            caption = "" if snapshot.goal is None else f"Reached at epoch {snapshot.epoch:,}."
            label = heading if snapshot.goal is None else f"{heading}, reached at epoch {snapshot.epoch:,}"
            if all(plot.name != name for plot in plots):
                plots.insert(
                    position, Plot(name, heading, caption, partial(draw, view, snapshot.model, label))
                )
        yield from (for_target(plot, names, target) for plot in plots)


def _test_grid(evaluation: Evaluation) -> np.ndarray | None:
    """The test rows as a line or a grid, (second input, first input), if they trace a function finely."""
    dataset = evaluation.dataset
    names = evaluation.fit.model.input_names
    test = dataset.rows("test")
    if evaluation.classes is not None or not 4 * len(dataset.rows("train")) < len(test) <= _FINEST_GRID**2:
        return None
    points = dataset.inputs[names].iloc[test]
    sides = [np.unique(column) for column in points.to_numpy().T]
    even = all(len(side) > 10 and np.allclose(np.diff(side), side[1] - side[0], atol=0) for side in sides)
    if not even or np.prod([len(side) for side in sides]) != len(test) or points.duplicated().any():
        return None
    return test[np.lexsort(points.to_numpy().T)].reshape([len(side) for side in sides[::-1]])


class _View:
    """The rows of one target and its one or two inputs, in the units that they are drawn in."""

    def __init__(self, evaluation: Evaluation, rows: dict[str, np.ndarray], grid: Any, target: int) -> None:
        self.evaluation = evaluation
        self.rows = rows
        self.grid = grid
        self.target = target
        self.names = evaluation.fit.model.input_names
        points = evaluation.dataset.inputs[self.names].to_numpy(dtype=float, copy=True).T
        outlier_rows = [cell.row for cell in evaluation.outliers]
        points[:, outlier_rows] = np.nan
        self.units, self.labels = zip(*map(in_units, self.names, points, [28, 28]), strict=False)
        self.points = points / np.array(self.units)[:, None]  # (inputs, rows)
        self.unit = 1.0
        self.label = ""
        self.actual = evaluation.actual
        if evaluation.classes is None:
            name = evaluation.fit.model.targets.names[target]
            actual = evaluation.actual[:, target].copy()
            actual[outlier_rows] = np.nan
            self.unit, self.label = in_units(name, actual, 28)
            self.actual = actual / self.unit

    def mesh(self, count: int, beyond: float = 0) -> list[np.ndarray]:
        """Each input's value at evenly spaced points, extended by the fraction ``beyond`` of its range."""
        sides = []
        for values in self.points:
            low, high = np.nanmin(values), np.nanmax(values)
            extra = beyond * (high - low) if high > low else max(abs(low), 1) / 10
            sides.append(np.linspace(low - extra, high + extra, count))
        return list(np.meshgrid(*sides))

    def rows_at(self, mesh: list[np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(
            {name: x.ravel() * unit for name, x, unit in zip(self.names, mesh, self.units, strict=True)}
        )

    def values(self, model: Model, mesh: list[np.ndarray]) -> np.ndarray:
        return model.values(self.rows_at(mesh)).reshape(*mesh[0].shape, -1) / self.unit

    def numbers(self, mesh: list[np.ndarray], values: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([self.rows_at(mesh), values], axis=1)


def _curve(view: _View, model: Model, title: str, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, view.labels[0], view.label)
    (x,) = view.mesh(_CURVE_POINTS)
    y = view.values(model, [x])[:, view.target]
    entries: list[tuple[Artist, str]] = [(axes.plot(x, y, color=ink(), zorder=3)[0], "network")]
    if view.grid is not None:
        (line,) = axes.plot(view.points[0, view.grid], view.actual[view.grid], "--", color=RED)
        entries.append((line, "target function"))
    for split, rows in view.rows.items():
        label, colour = SPLITS[split]
        size = 5 if len(view.rows["train"]) < 50 else 3
        (dots,) = axes.plot(view.points[0, rows], view.actual[rows], "o", c=colour, ms=size, mew=0, alpha=0.8)
        entries.append((dots, label))
    numbers = x[:, None] * view.units[0]
    curve = {"predicted": y}
    if (margins := model.margins(numbers, model.values(numbers))) is not None:
        below, above = margins[:, view.target].T / view.unit
        curve |= {"lower": y - below, "upper": y + above}
        band = axes.fill_between(x, y - below, y + above, color=GREY, alpha=0.2, linewidth=0)
        entries.append((band, interval_label(view.evaluation)))
    axes.set_title(title)
    legend(figure, entries)
    return view.numbers([x], pd.DataFrame(curve) * view.unit)


def _surface(view: _View, model: Model | None, title: str, figure: Figure) -> pd.DataFrame:
    """Without a model, the surface that the test rows trace."""
    mesh = view.mesh(_SURFACE_POINTS) if view.grid is None else list(view.points[:, view.grid])
    z = view.actual[view.grid] if model is None else view.values(model, mesh)[..., view.target]
    layout: dict[str, Any] = {"size": (4.2, 3.4), "left": 0.1, "bottom": 0.25, "right": 0.6}
    axes: Any = panels(figure, projection="3d", computed_zorder=False, **layout)[0]
    low, high = np.nanmin(view.actual), np.nanmax(view.actual)
    colours = colormaps["viridis"](0.15 + 0.85 * (z - low) / ((high - low) or 1))
    slope = np.gradient(z / (np.ptp(z) or 1), 1 / len(z), axis=1)
    colours[..., :3] *= (0.85 + 0.15 * np.tanh(slope))[..., None]  # light from the left brings out ripples
    # One array of quadrilaterals is several times faster than plot_surface with explicit face colours.
    points = np.stack([*mesh, z], axis=-1)
    faces = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], axis=2)
    shades = colours[:-1, :-1].reshape(-1, 4)
    axes.add_collection(Poly3DCollection(faces.reshape(-1, 4, 3), facecolors=shades, lw=0, antialiased=False))
    axes.auto_scale_xyz(*mesh, z, had_data=False)
    if view.grid is None:
        rows = view.rows["train"]
        axes.plot(
            *view.points[:, rows], view.actual[rows], "o", c=RED, ms=5 if len(rows) < 50 else 1.5, mew=0
        )
    if low < high:
        extra = (high - low) / 10  # the same axis for every stage of training, unless the surface leaves it
        axes.set_zlim(min(low - extra, np.nanmin(z)), max(high + extra, np.nanmax(z)))
    axes.set(xlabel=view.labels[0], ylabel=view.labels[1], zlabel=view.label, title=title)
    axes.view_init(elev=26, azim=-58)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color("white")
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return view.numbers(
        mesh, pd.DataFrame({"actual" if model is None else "predicted": z.ravel() * view.unit})
    )


def _contours(view: _View, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, *view.labels, size=(3.1, 2.8), right=1.02)
    mesh = view.mesh(101, beyond=0.05)
    rows = view.rows["train"]
    z = view.values(view.evaluation.fit.model, mesh)[..., view.target]
    actual = view.actual[rows]
    low, high = np.nanmin(both := np.append(z, actual)), np.nanmax(both)
    levels = MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(low, high)
    x, y = view.points[:, rows]
    filled = axes.contourf(*mesh, z, levels, cmap="viridis")
    size = 60 if len(rows) < 50 else 9
    axes.scatter(
        x, y, s=size, c=actual, vmin=levels[0], vmax=levels[-1], edgecolors="white", linewidths=size / 50
    )
    if len(rows) <= _MOST_LABELS:
        middle = np.mean(axes.get_xlim()), np.mean(axes.get_ylim())
        for point, value in zip(
            view.points[:, rows].T, view.evaluation.fitted[rows, view.target], strict=True
        ):
            axes.annotate(
                number(value / view.unit, 3),
                point,
                tuple(np.where(point < middle, [26, 12], [-26, -12])),
                textcoords="offset points",
                ha="center",
                va="center",
                size=8,
                bbox={"boxstyle": "round", "facecolor": "white", "linewidth": 0, "alpha": 0.85},
            )
    axes.grid(False)
    figure.colorbar(filled, axes.inset_axes((1.04, 0, 0.045, 1)), label=view.label)
    return view.numbers(mesh, pd.DataFrame({"predicted": z.ravel() * view.unit}))


def _probabilities(view: _View, model: Model, title: str, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, view.labels[0], "probability")
    (x,) = view.mesh(_CURVE_POINTS)
    rows = np.concatenate(list(view.rows.values()))
    entries = []
    probabilities = view.values(model, [x])
    for code, (label, y, colour) in enumerate(
        zip(model.targets.classes or [], probabilities.T, COLOURS, strict=False)
    ):
        entries.append((axes.plot(x, y, color=colour)[0], str(label)))
        seen = view.points[0, rows[view.actual[rows] == code]]
        axes.plot(seen, np.full(len(seen), -0.04 * (code + 1)), "|", color=colour, ms=4, mew=0.6)
    axes.set(title=title, yticks=np.linspace(0, 1, 5))
    legend(figure, entries)
    return view.numbers(
        [x], pd.DataFrame(probabilities, columns=model.targets.classes).add_prefix("probability_")
    )


def _regions(view: _View, model: Model, title: str, figure: Figure) -> pd.DataFrame:
    axes = panel(figure, *view.labels, size=(3.9, 3))
    mesh = view.mesh(241, beyond=0.05)
    winners = np.ma.masked_greater_equal(view.values(model, mesh).argmax(axis=-1), len(COLOURS))
    extent = (mesh[0].min(), mesh[0].max(), mesh[1].min(), mesh[1].max())
    shades = ListedColormap(COLOURS)(winners, alpha=0.2)
    axes.imshow(shades, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    entries = []
    for code, (label, colour) in enumerate(zip(view.evaluation.classes or [], COLOURS, strict=False)):
        for split, rows in view.rows.items():
            points = view.points[:, rows[view.actual[rows] == code]]
            axes.plot(
                *points, "o" if split == "train" else "x", color=colour, ms=3 if split == "train" else 4.5
            )
        entries.append((axes.plot([], [], "o", color=colour)[0], shortened(label, 24)))
    if "test" in view.rows:
        entries.append((axes.plot([], [], "x", color=ink())[0], "test row"))
    axes.grid(False)
    axes.set_title(title)
    legend(figure, entries)
    return view.numbers(
        mesh, pd.DataFrame({"predicted": np.array(model.targets.classes)[winners.data.ravel()]})
    )
