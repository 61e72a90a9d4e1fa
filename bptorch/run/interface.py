"""``train``: the command's run as a function, for scripts and notebooks. It writes nothing until ``save``."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation
from bptorch.export.formats import export
from bptorch.files import is_free
from bptorch.loading.dataset import as_typed
from bptorch.model.core import Model
from bptorch.report import outputs
from bptorch.report.summary import summary
from bptorch.report.text import printable
from bptorch.run.jobs import Study
from bptorch.run.settings import RunSettings, prepared
from bptorch.settings import from_overrides
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.datamodule import Columns
from bptorch.training.event_file import TensorBoardLogger
from bptorch.training.runner import Runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bptorch.report.page import Report


@dataclass(frozen=True, repr=False)
class Page:
    """A notebook shows it in a frame of its own, which keeps its styles and scripts to itself."""

    html: str

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 46rem; border: 0; background: #fff"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


class Run:
    """What the train command leaves in its folder. A notebook shows its report, and ``print`` its summary."""

    def __init__(self, study: Study, evaluation: Evaluation, call: str) -> None:
        self._study, self._evaluation, self._call = study, evaluation, call
        self.model: Model = evaluation.saved
        self.record = evaluation.fit
        self.metrics = outputs.metrics(evaluation)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return outputs.predictions(self._evaluation)

    @property
    def plots(self) -> dict[str, "Figure"]:
        """By the names of their files."""
        return {name: picture.figure for name, picture in self._report.pictures.items()}

    @property
    def profiler(self) -> Page:
        return Page(export(self.model, "html").decode())

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the command's files into a new or empty folder."""
        if not is_free(path := Path(folder).expanduser()):
            raise InputError(
                f"{path} already holds something, and a run never overwrites. Choose another folder."
            )
        self.model.save_run(path)
        outputs.write_results(path, self._evaluation)
        if page := self._study.settings.report.page:
            self._report.write(path)
        self._study.log(
            Board([TensorBoardLogger(str(path))]), self._evaluation, self._report.main_plots if page else {}
        )
        return path

    def __repr__(self) -> str:
        notes = map(printable, self._evaluation.dataset.notes)
        return "\n".join([summary(self._evaluation, suggest_auto=False), "", *notes])

    def _repr_html_(self) -> str | None:
        return (
            Page(self._report.html(linked=False))._repr_html_() if self._study.settings.report.page else None
        )

    @cached_property
    def _report(self) -> "Report":
        from bptorch.report.page import Report  # matplotlib is slow to import

        report = Report(self._evaluation, self._call, self._study.settings.report)
        for failure in report.failures:
            warnings.warn(failure, stacklevel=4)
        return report


def train(
    source: str | PathLike[str] | pd.DataFrame,
    target: Columns = None,
    *,
    inputs: Columns = None,
    drop: Columns = None,
    seed: int = 0,
    overrides: dict[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    logger: Any = None,
) -> Run:
    """Read a table, fit it and score it, just as the train command does.

    Args:
        source: A file, a data frame, or the name of a bundled table such as "iris".
        target: The columns to predict, by name or by position from 1. By default, the last.
        inputs: The columns to predict from. By default, every other one that is a measurement.
        drop: Columns to leave out.
        seed: Fixes the test rows and the starting weights.
        overrides: Any other setting by its key, such as ``{"solver": "auto", "data.group": "batch"}``.
        callbacks, logger: Lightning's objects.
    """
    named = {"data.target": target, "data.inputs": inputs, "data.drop": drop, "seed": seed or None}
    given = {key: value for key, value in named.items() if value is not None} | (overrides or {})
    data, frame = as_typed(
        source, {key[5:]: value for key, value in given.items() if key.startswith("data.")}
    )
    settings = from_overrides(RunSettings, given | {f"data.{key}": value for key, value in data.items()})
    if settings.trainer.processes > 1:
        raise InputError("Several devices need the train command, which starts a process for each.")
    study = Study(prepared(settings, frame), settings)
    evaluation = study.evaluation(study.fits(Runner(callbacks, [logger] if logger else [])))
    table = repr(str(source)) if frame is None else "frame"
    return Run(study, evaluation, f"bptorch.train({table}, overrides={given!r})")
