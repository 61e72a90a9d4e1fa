"""A finished run, and the one way in which its folder is written."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation
from bptorch.export.formats import export
from bptorch.files import is_free
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.report import outputs, sentences
from bptorch.report.summary import summary
from bptorch.run.study import RunSettings
from bptorch.settings import flattened
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.event_file import TensorBoardLogger

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bptorch.report.page import Report

_BOARD_GROUPS = ("model.", "solver.", "prune.", "stop.", "seed")


@dataclass(frozen=True, repr=False)
class Page:
    """A notebook shows it in a frame of its own, which keeps its styles and scripts to itself."""

    html: str

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 46rem; border: 0; background: #fff"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


class Run:
    """What the train command leaves in its folder. A notebook shows its report, and ``print`` its summary.

    Attributes:
        model: The model that is saved.
        record: How training went.
        metrics: The content of metrics.json.
    """

    def __init__(self, evaluation: Evaluation, settings: RunSettings, call: str) -> None:
        self._evaluation = evaluation
        self._settings = settings
        self._call = call
        self.model: Model = evaluation.saved
        self.record = evaluation.fit
        self.metrics = outputs.metrics(evaluation)

    @property
    def notes(self) -> list[Message]:
        """The summary's warnings, and what was read, filled and left out. See ``Message``."""
        evaluation = self._evaluation
        return [*sentences.warnings(evaluation), *(note for note in evaluation.notes if not note.warning)]

    @property
    def columns(self) -> pd.DataFrame:
        """Each column's ``role`` and the ``reason`` for it, by its name."""
        return pd.DataFrame(self.metrics["columns"]).set_index("name")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return outputs.predictions(self._evaluation)

    @property
    def plots(self) -> dict[str, "Figure"]:
        """By the names of their files."""
        for failure in self._report.failures:
            warnings.warn(failure, stacklevel=2)
        return {name: picture.figure for name, picture in self._report.pictures.items()}

    @property
    def profiler(self) -> Page:
        return Page(export(self.model, "html").decode())

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the command's files into a folder.

        Args:
            folder: It must be new or empty.
        """
        if not is_free(path := Path(folder).expanduser()):
            raise InputError(
                "run_folder_taken",
                "{path} already holds something, and a run never overwrites. Choose another folder.",
                path=path,
            )
        self.model.save_run(path)
        self.write_scores(path)
        for failure in self.write_report(path, Board([TensorBoardLogger(str(path))])):
            warnings.warn(failure, stacklevel=2)
        return path

    def write_scores(self, folder: Path) -> None:
        outputs.write_results(folder, self.metrics, self.predictions)

    def write_report(self, folder: Path, board: Board) -> list[Message]:
        """The pages, the plots and the last logs. Returns what could not be drawn."""
        evaluation = self._evaluation
        report = self._report if self._settings.report.page else None
        if report:
            report.write(folder)
        shown = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flattened(self._settings).items()
            if key.startswith(_BOARD_GROUPS)
        }
        scores = {
            f"score/{split}_{name}": group[name]
            for split, group in evaluation.scores.items()
            for name in ("rmse", "r2", "accuracy")
            if group and group.get(name) is not None
        }
        board.finish(
            evaluation.fit,
            shown | {"data": evaluation.dataset.name},
            scores,
            report.main_plots if report else {},
        )
        return report.failures if report else []

    def __repr__(self) -> str:
        return summary(self._evaluation)

    def _repr_html_(self) -> str | None:
        return Page(self._report.html(linked=False))._repr_html_() if self._settings.report.page else None

    @cached_property
    def _report(self) -> "Report":
        from bptorch.report.page import Report  # matplotlib is slow to import

        return Report(self._evaluation, self._call, self._settings.report)
