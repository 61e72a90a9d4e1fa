"""One run: a dataset is fitted, and the results go into its folder, the model first."""

import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import INTERRUPTED_STATUS, leave_now, on_interruption, shell_command, shell_line
from bptorch.cli.folder import CHECKPOINT, mark_finished, release
from bptorch.cli.plugins import build_plugins
from bptorch.data.dataset import Dataset
from bptorch.ensembles.checkpoints import Checkpoints
from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation
from bptorch.export.formats import export
from bptorch.model.file import FILE_NAME
from bptorch.report.outputs import write_results
from bptorch.report.summary import summary
from bptorch.report.text import printable
from bptorch.run.jobs import Study
from bptorch.training.callbacks.progress_bar import Bar
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.processes import processes
from bptorch.training.runner import Runner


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
        settings, study = self.settings, Study(self.dataset, self.settings)
        self._print(*map(printable, self.dataset.notes))
        callbacks, loggers = (build_plugins(self.config, group, folder) for group in ("callbacks", "logger"))
        board = Board(loggers)
        runner = Runner(callbacks, loggers, [board, Bar()], checkpoints, folder)
        try:
            with on_interruption(runner.interrupt):
                fits = study.fits(runner, lambda model: model.save_run(folder))
                checkpoints.write()
            if fits.main.last.epochs:
                evaluation = study.evaluation(fits)
                write_results(folder, evaluation)
            if runner.interrupted:
                raise KeyboardInterrupt
            usual = (
                settings.solver.name == "bp" and fits.main.validation is not None and not self.dataset.start
            )
            self._print("", summary(evaluation, suggest_auto=usual))
            if settings.report.weights:
                self._print("", export(evaluation.saved, "formula").decode("utf-8-sig"))
            study.log(board, evaluation, self._report(folder, evaluation) if settings.report.page else {})
        except KeyboardInterrupt:
            _leave_interrupted(folder, self.again)
        mark_finished(folder)
        files = [
            name
            for name in ("report.html", "profiler.html", FILE_NAME, "metrics.json", "predictions.csv")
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
            Study(self.dataset, self.settings).fits(runner)
        except (InputError, RuntimeError) as error:
            if not isinstance(error, InputError) and "by peer" not in str(error):
                raise
        leave_now(0)

    def _report(self, folder: Path, evaluation: Evaluation) -> dict[str, np.ndarray]:
        from bptorch.report.page import Report  # matplotlib is slow to import

        report = Report(evaluation, self.command, self.settings.report)
        report.write(folder)
        for failure in report.failures:
            print(failure, file=sys.stderr)
        return report.main_plots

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
