"""One run: a dataset is fitted, and the results go into its folder, the model first."""

import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import INTERRUPTED_STATUS, leave_now, on_interruption, shell_command, shell_line
from bptorch.cli.folder import CHECKPOINT, mark_finished, release
from bptorch.cli.plugins import build_plugins
from bptorch.data.dataset import Dataset
from bptorch.data.scheme import usual_rounds
from bptorch.data.splits import cross_validation
from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation, Round, evaluate
from bptorch.export.formats import export
from bptorch.fit import fit
from bptorch.model.file import FILE_NAME
from bptorch.model.fitted import Model
from bptorch.record import FitRecord
from bptorch.report.outputs import write_results
from bptorch.report.summary import summary
from bptorch.report.text import printable
from bptorch.settings import flattened
from bptorch.training.callbacks.progress_bar import Bar
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.checkpoints import Checkpoints
from bptorch.training.processes import processes
from bptorch.training.runner import Runner

_BOARD_GROUPS = ("model.", "solver.", "prune.", "stop.", "seed")


@dataclass
class Run:
    config: DictConfig
    settings: TrainConfig
    dataset: Dataset
    command: str  # that repeats the run
    again: list[str]  # the overrides that resuming it needs
    say: bool

    def carry_out(
        self, open_folder: Callable[[], AbstractContextManager[Path]], resumed: Path | None = None
    ) -> Evaluation:
        checkpoints = Checkpoints(self.dataset.fingerprint)
        if resumed:
            checkpoints.read(resumed / CHECKPOINT)
        with processes(self.settings) as writes:
            if not writes:
                self._assist(Runner(checkpoints=checkpoints))
            with open_folder() as folder:
                checkpoints.path = folder / CHECKPOINT
                return self._lead(folder, checkpoints)

    def _lead(self, folder: Path, checkpoints: Checkpoints) -> Evaluation:
        settings = self.settings
        self._print(*map(printable, self.dataset.notes))
        callbacks, loggers = (build_plugins(self.config, group, folder) for group in ("callbacks", "logger"))
        board = Board(loggers)
        runner = Runner(callbacks, loggers, [board, Bar()], checkpoints, folder)
        try:
            with on_interruption(runner.interrupt):
                fitted = self._fit(self.dataset.rows("train"), runner)
                if fitted.last.epochs:
                    fitted.model.save(folder / FILE_NAME)
                rounds, notes = self._cross_validate(runner)
                if saved := self._relearn(runner):
                    saved.save(folder / FILE_NAME)
                checkpoints.write()
            if fitted.last.epochs:
                fitted = replace(fitted, notes=fitted.notes + notes)
                evaluation = evaluate(
                    self.dataset,
                    fitted,
                    settings.seed,
                    rounds,
                    saved,
                    settings.model.guard,
                    settings.report.rivals,
                )
                write_results(folder, evaluation)
            if runner.interrupted:
                raise KeyboardInterrupt
            self._print(
                "",
                summary(
                    evaluation, suggest_auto=settings.solver.name == "bp" and fitted.validation is not None
                ),
            )
            if settings.report.weights:
                self._print("", export(evaluation.saved, "formula").decode("utf-8-sig"))
            plots = self._report(folder, evaluation) if settings.report.page else {}
            shown = {
                key: value for key, value in flattened(settings).items() if key.startswith(_BOARD_GROUPS)
            }
            shown = {
                key: value if isinstance(value, int | float) else str(value) for key, value in shown.items()
            }
            board.finish(fitted, shown | {"data": self.dataset.name}, _scores(evaluation), plots)
        except KeyboardInterrupt:
            _leave_interrupted(folder, self.again)
        mark_finished(folder)
        files = [
            name
            for name in ("report.html", FILE_NAME, "metrics.json", "predictions.csv")
            if (folder / name).exists()
        ]
        self._print("", f"Results in {folder}: {', '.join(files)}")
        if board.boards:
            logs = str(folder if settings.out else folder.parent)
            self._print(f"Curves:  {shell_line(['tensorboard', '--logdir', logs])}")
        return evaluation

    def _assist(self, runner: Runner) -> NoReturn:
        """A further process of DDP trains its share, and leaves messages and interruptions to the first."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._fit(self.dataset.rows("train"), runner)
            self._cross_validate(runner)
            self._relearn(runner)
        except (InputError, RuntimeError) as error:
            if not isinstance(error, InputError) and "by peer" not in str(error):
                raise
        leave_now(0)

    def _fit(self, rows: np.ndarray, runner: Runner, time_share: float = 1) -> FitRecord:
        settings, budget = self.settings, self.settings.stop.time_budget
        settings = replace(settings, stop=replace(settings.stop, time_budget=budget and budget * time_share))
        return fit(self.dataset.learning(rows), settings, select=settings.data.select_inputs, runner=runner)

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        settings, folds = self.settings, self.settings.data.cross_validate
        if folds or not self.dataset.cross_validated:
            return cross_validation(self.dataset, folds, settings.seed) if folds else []
        slow = (
            settings.solver.name == "auto"
            or settings.model.hidden == "search"
            or settings.model.combine == "distil"
        )
        return usual_rounds(self.dataset, settings.seed, slow)

    def _relearn(self, runner: Runner) -> Model | None:
        """The latest rows say most about those to come, so the model that is saved learns them too."""
        if not self.dataset.relearns or runner.interrupted:
            return None
        runner.prefix = "every row, "
        model = self._fit(np.flatnonzero(self.dataset.split != "unlabelled"), runner).model
        return None if runner.interrupted else model

    def _cross_validate(self, runner: Runner) -> tuple[list[Round], list[str]]:
        """The whole fit again for each round, so that its held-out rows inform nothing; and any notes."""
        rounds, asked = [], self.settings.data.cross_validate
        for number, (rows, held) in enumerate(self._parts, start=1):
            runner.prefix = f"cross-validation {number}, "
            try:
                if not runner.interrupted:
                    share = (
                        1 if asked else 1 / len(self._parts)
                    )  # rounds that nobody asked for share one budget
                    fitted = self._fit(rows, runner, share)
                    rounds.append(Round(rows, held, fitted.model, fitted.teacher))
            except InputError as error:
                return [], [f"There is no cross-validated score, as round {number} failed: {error}"]
        return [] if runner.interrupted else rounds, []

    def _report(self, folder: Path, evaluation: Evaluation) -> dict[str, np.ndarray]:
        from bptorch.report.page import PlotWarning, write_report  # matplotlib is slow to import

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PlotWarning)
            plots = write_report(folder, evaluation, self.command)
        for warning in caught:
            if warning.category is PlotWarning:
                print(warning.message, file=sys.stderr)
        return plots

    def _print(self, *lines: str) -> None:
        if self.say and lines:
            print(*lines, sep="\n")


def _leave_interrupted(folder: Path, again: list[str]) -> NoReturn:
    model = folder / FILE_NAME
    lines = [
        f"Interrupted. The best model so far is {model}."
        if model.exists()
        else "Interrupted before anything was learnt."
    ]
    if (folder / CHECKPOINT).exists():
        lines += ["To go on:", f"  {shell_command([f'resume={folder}', *again])}"]
    else:
        release(folder)
    print("", *lines, sep="\n", file=sys.stderr)
    leave_now(INTERRUPTED_STATUS)


def _scores(evaluation: Evaluation) -> dict[str, float]:
    return {
        f"score/{split}_{name}": scores[name]
        for split, scores in evaluation.scores.items()
        for name in ("rmse", "r2", "accuracy")
        if scores and scores.get(name) is not None
    }
