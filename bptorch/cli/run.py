"""One run of the train command. It writes the results to its folder, starting with the model."""

import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from lightning.pytorch.callbacks import ProgressBar
from omegaconf import DictConfig

from bptorch.cancellation import Cancellation
from bptorch.cli.bar import progress_bar
from bptorch.cli.console import INTERRUPTED_STATUS, leave_now, on_interruption
from bptorch.cli.folder import CHECKPOINT, begin_again, mark_finished, release
from bptorch.cli.plugins import build_plugins
from bptorch.ensembles.checkpoints import Checkpoints, StaleCheckpoint
from bptorch.errors import Cancelled, InputError
from bptorch.evaluation.evaluate import Evaluation
from bptorch.export.formats import export
from bptorch.messages import counted, listing
from bptorch.model.file import FILE_NAME
from bptorch.report.text import printable
from bptorch.run.execution import Execution, Session
from bptorch.run.results import Run
from bptorch.run.study import Study
from bptorch.shell import command_line, tensorboard_line
from bptorch.solvers.distributed import wait_for_all
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.processes import processes
from bptorch.training.trainer import Plugins

_RESULTS = ("report.html", "profiler.html", FILE_NAME, "metrics.json", "predictions.csv")


@dataclass
class Command:
    config: DictConfig
    study: Study
    line: str  # the command line that repeats the run
    again: list[str]  # the overrides that resuming it needs
    say: bool

    def carry_out(
        self, open_folder: Callable[[], AbstractContextManager[Path]], resumed: Path | None = None
    ) -> Evaluation:
        """Train and report. A ``resumed`` run continues from its checkpoint, or restarts if that is stale."""
        with processes(self.study.settings) as writes:
            if writes:
                with open_folder() as folder:
                    lead = partial(self._lead, folder)
                    return self._resuming(resumed, lead, lambda: self._print(begin_again(folder)))
            self._assist(resumed)
        leave_now(0)

    def _resuming[Result](
        self, resumed: Path | None, work: Callable[[Checkpoints], Result], on_stale: Callable[[], None] | None
    ) -> Result:
        checkpoints = Checkpoints(self.study.dataset)
        try:
            if resumed:
                checkpoints.read(resumed / CHECKPOINT)
            return work(checkpoints)
        except StaleCheckpoint:
            wait_for_all()  # each process must read the file before the first one removes it
            if on_stale:
                on_stale()
            return work(Checkpoints(self.study.dataset))

    def _lead(self, folder: Path, checkpoints: Checkpoints) -> Evaluation:
        settings = self.study.settings
        checkpoints.path = folder / CHECKPOINT
        callbacks, loggers = (build_plugins(self.config, group, folder) for group in ("callbacks", "logger"))
        board = Board(loggers)
        try:
            evaluation = self._train(Plugins(callbacks, loggers, [board], folder), checkpoints, folder)
            run = Run(evaluation, settings, self.line)
            run.write_scores(folder)
            if run.record.last.stop_reason == "interrupted":
                raise KeyboardInterrupt
            self._print(repr(run))
            if settings.report.weights:
                self._print("", export(run.model, "formula").decode("utf-8-sig"))
            for failure in run.write_report(folder, board):
                print(failure, file=sys.stderr)
        except (Cancelled, KeyboardInterrupt):
            _leave_interrupted(folder, self.again)
        mark_finished(folder)
        self._print(
            "", f"Results in {folder}: {', '.join(name for name in _RESULTS if (folder / name).exists())}"
        )
        if board.boards:
            self._print(f"Curves:  {tensorboard_line(folder if self.config.out else folder.parent)}")
        return evaluation

    def _train(self, plugins: Plugins, checkpoints: Checkpoints, folder: Path) -> Evaluation:
        dataset = self.study.dataset
        cancellation = Cancellation()
        subject = printable(f"{listing(dataset.targets, 3)} from {counted(dataset.inputs.shape[1], 'input')}")
        has_bar = any(isinstance(callback, ProgressBar) for callback in plugins.callbacks)
        with progress_bar(subject, hidden=has_bar) as show:
            session = Session(plugins, checkpoints, cancellation, show, lambda model: model.save_run(folder))
            execution = Execution(self.study, session)
            with on_interruption(cancellation.interrupt):
                fits = execution.fits()
                cancellation.deferred = True
                checkpoints.write()
            if cancellation.requested:
                fits = fits._replace(main=fits.main.stopped_by("interrupted"))
            return execution.combine(fits)

    def _assist(self, resumed: Path | None) -> None:
        """Train as a secondary DDP process. The first process handles messages and interruptions."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._resuming(
                resumed, lambda saved: Execution(self.study, Session(checkpoints=saved)).fits(), None
            )
        except (InputError, RuntimeError) as error:
            if not isinstance(error, InputError) and "by peer" not in str(error):
                raise

    def _print(self, *lines: str) -> None:
        if self.say and lines:
            print(*lines, sep="\n")


def _leave_interrupted(folder: Path, again: list[str]) -> NoReturn:
    model = folder / FILE_NAME
    lines = [
        f"Interrupted. The model so far is {model}."
        if model.exists()
        else "Interrupted before a model was saved."
    ]
    if (folder / CHECKPOINT).exists():
        lines += ["To continue:", "  " + command_line("train", [f"resume={folder}", *again])]
    else:
        release(folder)
    print("", *lines, sep="\n", file=sys.stderr)
    leave_now(INTERRUPTED_STATUS)
