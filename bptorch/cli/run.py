"""One run: a dataset is fitted, and the results go into its folder, the model first."""

import hashlib
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import INTERRUPTED_STATUS, leave_now, on_interruption, shell_command
from bptorch.cli.folder import CHECKPOINT, mark_finished, release
from bptorch.data.dataset import Dataset
from bptorch.data.splits import cross_validation
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.model.file import FILE_NAME, save
from bptorch.report.outputs import write_results
from bptorch.report.results import Results, Round, evaluate
from bptorch.report.summary import summary
from bptorch.report.text import printable
from bptorch.settings import flattened
from bptorch.training.bar import Bar
from bptorch.training.board import Board
from bptorch.training.checkpoints import Checkpoints
from bptorch.training.fit import fit
from bptorch.training.processes import processes
from bptorch.training.record import Fit
from bptorch.training.runner import Runner

_BOARD_GROUPS = ("model.", "solver.", "prune.", "stop.", "seed")


def fingerprint(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr([dataset.task, *dataset.inputs, *dataset.targets]).encode())
    for part in (dataset.inputs, dataset.targets, pd.Series(dataset.split == "train")):
        digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
    return digest.hexdigest()


@dataclass
class Run:
    settings: TrainConfig
    dataset: Dataset
    command: str  # that repeats the run
    say: bool

    def carry_out(
        self, open_folder: Callable[[], AbstractContextManager[Path]], resumed: Path | None = None
    ) -> Results:
        checkpoints = Checkpoints(fingerprint(self.dataset))
        if resumed:
            checkpoints.read(resumed / CHECKPOINT)
        with processes(self.settings) as writes:
            if not writes:
                self._assist(Runner(checkpoints=checkpoints))
            with open_folder() as folder:
                checkpoints.path = folder / CHECKPOINT
                return self._lead(folder, checkpoints)

    def _lead(self, folder: Path, checkpoints: Checkpoints) -> Results:
        settings = self.settings
        self._print(*map(printable, self.dataset.notes))
        board = Board(folder / "tensorboard")
        runner = Runner([board, Bar()], board.logger, checkpoints)
        try:
            with on_interruption(runner.interrupt):
                fitted = self._fit(self.dataset.rows("train"), runner)
                if fitted.last.epochs:
                    save(fitted.model, folder / FILE_NAME)
                rounds, notes = self._cross_validate(runner)
                checkpoints.write()
            if fitted.last.epochs:
                results = evaluate(
                    self.dataset, replace(fitted, notes=fitted.notes + notes), settings.seed, rounds
                )
                write_results(folder, results)
            if runner.interrupted:
                raise KeyboardInterrupt
            self._print(
                "",
                summary(results, suggest_auto=settings.solver.name == "bp" and fitted.validation is not None),
            )
            if settings.report.weights:
                self._print("", export(fitted.model, "formula").decode("utf-8-sig"))
            plots = self._report(folder, results) if settings.report.page else {}
            shown = {
                key: value for key, value in flattened(settings).items() if key.startswith(_BOARD_GROUPS)
            }
            board.finish(fitted, shown | {"data": self.dataset.name}, _scores(results), plots)
        except KeyboardInterrupt:
            board.logger.finalize("interrupted")
            _leave_interrupted(folder)
        mark_finished(folder)
        files = [
            name
            for name in ("report.html", FILE_NAME, "metrics.json", "predictions.csv")
            if (folder / name).exists()
        ]
        self._print(
            "",
            f"Results in {folder}: {', '.join(files)}",
            f"Curves:  tensorboard --logdir {folder if settings.out else folder.parent}",
        )
        return results

    def _assist(self, runner: Runner) -> NoReturn:
        """A further process of DDP trains its share, and leaves messages and interruptions to the first."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._fit(self.dataset.rows("train"), runner)
            self._cross_validate(runner)
        except (InputError, RuntimeError) as error:
            if not isinstance(error, InputError) and "by peer" not in str(error):
                raise
        leave_now(0)

    def _fit(self, rows: np.ndarray, runner: Runner) -> Fit:
        data, select = self.dataset, self.settings.data.select_inputs
        inputs, targets = data.inputs.iloc[rows].dropna(axis=1, how="all"), data.targets.iloc[rows]
        return fit(inputs, targets, data.task, self.settings, data.window, select=select, runner=runner)

    def _cross_validate(self, runner: Runner) -> tuple[list[Round], list[str]]:
        """The whole fit again for each round, so that its held-out rows inform nothing; and any notes."""
        folds, rounds = self.settings.data.cross_validate, []
        parts = cross_validation(self.dataset, folds, self.settings.seed) if folds else []
        for number, (rows, held) in enumerate(parts, start=1):
            runner.prefix = f"cross-validation {number}, "
            try:
                if not runner.interrupted:
                    rounds.append((rows, held, self._fit(rows, runner).model))
            except InputError as error:
                return [], [f"There is no cross-validated score, as round {number} failed: {error}"]
        return [] if runner.interrupted else rounds, []

    def _report(self, folder: Path, results: Results) -> dict[str, np.ndarray]:
        from bptorch.report.page import PlotWarning, write_report  # matplotlib is slow to import

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PlotWarning)
            plots = write_report(folder, results, self.command)
        for warning in caught:
            if warning.category is PlotWarning:
                print(warning.message, file=sys.stderr)
        return plots

    def _print(self, *lines: str) -> None:
        if self.say and lines:
            print(*lines, sep="\n")


def _leave_interrupted(folder: Path) -> NoReturn:
    model = folder / FILE_NAME
    lines = [
        f"Interrupted. The best model so far is {model}."
        if model.exists()
        else "Interrupted before anything was learnt."
    ]
    if (folder / CHECKPOINT).exists():
        lines += ["To go on:", f"  {shell_command([f'resume={folder}'])}"]
    else:
        release(folder)
    print("", *lines, sep="\n", file=sys.stderr)
    leave_now(INTERRUPTED_STATUS)


def _scores(results: Results) -> dict[str, float]:
    return {
        f"score/{split}_{name}": scores[name]
        for split, scores in results.scores.items()
        for name in ("rmse", "r2", "accuracy")
        if scores and scores.get(name) is not None
    }
