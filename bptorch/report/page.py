"""report.html with its embedded pictures, and the profiler and the plot files beside it."""

import base64
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.importance import Importance, importance
from bptorch.export.formats import export
from bptorch.files import write_atomically
from bptorch.messages import Message
from bptorch.report import sentences, tables
from bptorch.report.figures import Picture, drawn
from bptorch.report.makeup import facts
from bptorch.report.plot import MOST_TARGETS, Plot
from bptorch.report.plot_accuracy import accuracy_plots
from bptorch.report.plot_classes import class_plots
from bptorch.report.plot_function import function_plots
from bptorch.report.plot_inputs import input_plots
from bptorch.report.plot_network import network_plots
from bptorch.report.plot_pairs import pair_plots
from bptorch.report.plot_training import search_plots, training_plots
from bptorch.report.settings import ReportSettings
from bptorch.report.text import printable

_MOST_ROWS = 500  # of a table
_MEDIA = {"png": "image/png", "svg": "image/svg+xml"}
PROFILER = "profiler.html"


class _Shown(NamedTuple):
    plot: Plot
    picture: Picture

    @property
    def source(self) -> Markup:
        format = "png" if self.picture.legible else "svg"
        content = self.picture.content(format)
        return Markup(f"data:{_MEDIA[format]};base64,{base64.b64encode(content).decode()}")


class Report:
    """Draws every plot. A plot that fails is listed in ``failures``, and the others are still drawn."""

    def __init__(self, evaluation: Evaluation, command: str, settings: ReportSettings) -> None:
        self.evaluation = evaluation
        self.command = command
        self.settings = settings
        self.failures: list[Message] = []
        self.found = found = self._attempt("draw the inputs' importance", importance, evaluation)
        self.groups = {
            "accuracy": self._draw(
                "the predictions", (class_plots if evaluation.classes else accuracy_plots)(evaluation)
            ),
            "function": self._draw("the fitted function", function_plots(evaluation)),
            "inputs": self._draw(
                "the inputs",
                chain(input_plots(evaluation, found), pair_plots(evaluation, found)) if found else [],
            ),
            "search": self._draw("the search", search_plots(evaluation)),
            "training": self._draw("the training curves", training_plots(evaluation)),
            "network": self._draw("the network", network_plots(evaluation)),
        }
        self.pictures = {plot.name: picture for plot, picture in chain(*self.groups.values())}

    @property
    def main_plots(self) -> dict[str, bytes]:
        """The main plots, as small PNG files."""
        return {name: picture.preview.result() for name, picture in self.pictures.items() if picture.preview}

    def html(self, linked: bool) -> str:
        """The page. If ``linked``, it links to the profiler in the same folder."""
        words = _words(self.evaluation, self.found)
        return _render(
            pictures=self.groups,
            failures=self.failures,
            command=self.command,
            profiler=PROFILER if linked else "",
            **words,
        )

    def write(self, folder: Path) -> None:
        for name, picture in self.pictures.items():
            self._attempt(f"write the plot {name}", picture.write, folder / "plots", name)
        if profiler := self._attempt(f"make {PROFILER}", export, self.evaluation.saved, "html"):
            write_atomically(folder / PROFILER, profiler)
        write_atomically(folder / "report.html", self.html(bool(profiler)).encode(errors="backslashreplace"))

    def _attempt(self, what: str, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Exception as error:  # a failure here must not lose hours of training
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.failures.append(
                Message(
                    "report_failed", "Could not {task}: {cause}", task=printable(what), cause=printable(cause)
                )
            )
            return None

    def _draw(self, what: str, plots: Iterable[Plot]) -> list[_Shown]:
        shown = []
        for plot in self._attempt(f"draw {what}", list, plots) or []:
            if picture := self._attempt(f"draw '{plot.title}'", drawn, plot.draw, self.settings, plot.main):
                shown.append(_Shown(plot, picture))
        return shown


def _words(evaluation: Evaluation, found: Importance | None) -> dict[str, Any]:
    """The template's values, except the pictures."""
    dataset = evaluation.dataset
    fit = evaluation.fit
    names = evaluation.fit.model.targets.names
    plotted = list(enumerate(names[:MOST_TARGETS]))
    return {
        "dataset": dataset,
        "fit": fit,
        "targets": names,
        "most_targets": MOST_TARGETS,
        "most_rows": _MOST_ROWS,
        "has_test": evaluation.scores["test"] is not None,
        "baseline_methods": sentences.baseline_methods(evaluation),
        "headline": sentences.headline(evaluation),
        "group_scores": sentences.group_scores(evaluation),
        "warnings": sentences.warnings(evaluation),
        "facts": facts(fit) | ({"Distil": text} if (text := sentences.distilled(evaluation)) else {}),
        "scoring": [
            *([sentences.VALIDATION] if evaluation.scores["validation"] else []),
            *sentences.scoring(evaluation),
            *sentences.outliers(evaluation),
        ],
        "notes": [note for note in evaluation.notes if not note.warning],
        "remarks": sentences.intervals(evaluation)
        + sentences.cross_validation(evaluation)
        + [rival for rival in sentences.rivals(evaluation) if not rival.warning],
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
        "steps": tables.step_table(evaluation) if len(evaluation.steps) > 1 else None,
        "importance": {name: tables.importance_table(evaluation, found, i) for i, name in plotted}
        if found
        else {},
        "search": tables.search_table(fit.search) if fit.search else None,
        "members": tables.member_table(fit),
        "removals": tables.removal_table(fit),
        "columns": tables.column_table(evaluation),
    }


def _render(**values: Any) -> str:
    environment = Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
        finalize=lambda value: (
            printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    )
    source = (files("bptorch.report") / "page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(**values)
