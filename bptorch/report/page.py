"""report.html, which holds all its pictures, and the folder of plots beside it."""

import base64
import warnings
from collections.abc import Callable, Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.importance import Importance, importance
from bptorch.files import write_atomically
from bptorch.report import sentences, tables
from bptorch.report.figures import Picture, save_figure
from bptorch.report.plot import MOST_TARGETS, Plot
from bptorch.report.plot_accuracy import accuracy_plots
from bptorch.report.plot_classes import class_plots
from bptorch.report.plot_function import function_plots
from bptorch.report.plot_inputs import input_plots
from bptorch.report.plot_network import network_plots
from bptorch.report.plot_training import search_plots, training_plots
from bptorch.report.text import printable

_MOST_ROWS = 500  # of a table
_MEDIA = {".png": "image/png", ".svg": "image/svg+xml"}


class PlotWarning(UserWarning):
    """A plot could not be drawn. The page and the other plots were written all the same."""


class _Shown(NamedTuple):
    plot: Plot
    picture: Picture

    @property
    def source(self) -> Markup:
        content = base64.b64encode(self.picture.content).decode()
        return Markup(f"data:{_MEDIA[self.picture.path.suffix]};base64,{content}")


class _Gallery:
    """Draws plots into a folder, and keeps one plot's failure from the rest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failures: list[str] = []

    def attempt(self, what: str, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Exception as error:  # hours of training may lie behind this page
            self.failures.append(printable(f"Could not draw {what}: {type(error).__name__}: {error}"))
            return None

    def draw(self, what: str, plots: Iterable[Plot]) -> list[_Shown]:
        shown = []
        for plot in self.attempt(what, list, plots) or []:
            if picture := self.attempt(f"'{plot.title}'", save_figure, self.folder, plot.name, plot.draw):
                shown.append(_Shown(plot, picture))
        return shown


def write_report(folder: str | Path, evaluation: Evaluation, command: str) -> dict[str, np.ndarray]:
    """Returns the main plots as (height, width, 3) bytes. Each plot that fails gives a ``PlotWarning``."""
    gallery = _Gallery(Path(folder) / "plots")
    found = gallery.attempt("the inputs' importance", importance, evaluation)
    pictures = {
        "accuracy": gallery.draw(
            "the predictions", (class_plots if evaluation.classes else accuracy_plots)(evaluation)
        ),
        "function": gallery.draw("the fitted function", function_plots(evaluation)),
        "inputs": gallery.draw("the inputs", input_plots(evaluation, found)) if found else [],
        "search": gallery.draw("the search", search_plots(evaluation)),
        "training": gallery.draw("the training curves", training_plots(evaluation)),
        "network": gallery.draw("the network", network_plots(evaluation)),
    }
    page = _render(pictures=pictures, failures=gallery.failures, command=command, **_words(evaluation, found))
    write_atomically(Path(folder) / "report.html", page.encode(errors="backslashreplace"))
    for failure in gallery.failures:
        warnings.warn(failure, PlotWarning, stacklevel=2)
    return {plot.name: picture.pixels for group in pictures.values() for plot, picture in group if plot.main}


def _words(evaluation: Evaluation, found: Importance | None) -> dict[str, Any]:
    """All of the page but its pictures."""
    dataset, fit, names = evaluation.dataset, evaluation.fit, evaluation.fit.model.targets.names
    drawn = list(enumerate(names[:MOST_TARGETS]))
    return {
        "dataset": dataset,
        "fit": fit,
        "targets": names,
        "most_targets": MOST_TARGETS,
        "most_rows": _MOST_ROWS,
        "has_test": evaluation.scores["test"] is not None,
        "headline": sentences.headline(evaluation),
        "warnings": sentences.warnings(evaluation),
        "facts": sentences.facts(evaluation),
        "scoring": sentences.scoring(evaluation),
        "remarks": sentences.intervals(evaluation)
        + sentences.cross_validation(evaluation)
        + sentences.rivals(evaluation),
        "overview": tables.target_table(evaluation) if len(names) > 1 else None,
        "scores": {name: tables.score_table(evaluation, name) for name in names[:_MOST_ROWS]},
        "classes": {
            name: tables.class_table(scores)
            for split, name in (
                ("test", sentences.held_out_name(evaluation)),
                ("validation", "validation"),
                ("train", "training"),
            )
            if (scores := evaluation.scores[split]) and evaluation.classes
        },
        "forecast": tables.forecast_table(evaluation) if dataset.window else None,
        "importance": {name: tables.importance_table(evaluation, found, i) for i, name in drawn}
        if found
        else {},
        "search": tables.search_table(fit.search) if fit.search else None,
        "members": tables.member_table(fit),
        "removals": tables.removal_table(fit),
        "inputs": tables.input_table(evaluation),
    }


def _render(**values: Any) -> str:
    environment = Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    source = (files("bptorch.report") / "page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(**values)
