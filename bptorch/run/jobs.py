"""All the fits of one run, and their scores. The command and ``train`` both call these."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.data.scheme import usual_rounds
from bptorch.data.splits import cross_validation
from bptorch.ensembles.record import FitRecord
from bptorch.errors import InputError
from bptorch.evaluation.evaluate import Evaluation, Round, evaluate
from bptorch.fitting.fit import fit
from bptorch.model.core import Model, load
from bptorch.run.settings import RunSettings
from bptorch.settings import flattened
from bptorch.training.callbacks.tensorboard import Board
from bptorch.training.runner import ROUND, Runner

_BOARD_GROUPS = ("model.", "solver.", "prune.", "stop.", "seed")


class Fits(NamedTuple):
    main: FitRecord  # of the training rows
    rounds: list[Round]  # of a cross-validation
    saved: Model | None  # of every row, if the test rows are learnt after they have given their score


class Study(NamedTuple):
    dataset: Dataset
    settings: RunSettings

    def fits(self, runner: Runner, keep: Callable[[Model], object] = id) -> Fits:
        """``keep`` gets the model as soon as there is one, and again if it is replaced."""
        main, saved = self._fit(self.dataset.fit_rows, runner), None
        if main.last.epochs:
            keep(main.model)
        rounds, notes = self._cross_validate(runner)
        if self.dataset.relearns and not runner.interrupted:  # the latest rows say most about those to come
            runner.prefix = "every row, "
            whole = self._replace(dataset=self.dataset.whole or self.dataset)
            model = whole._fit(np.flatnonzero(whole.dataset.split != "unlabelled"), runner).model
            if not runner.interrupted:
                keep(saved := model)
        main = main.stopped_by("interrupted") if runner.interrupted else main
        return Fits(replace(main, notes=main.notes + notes), rounds, saved)

    def evaluation(self, fits: Fits) -> Evaluation:
        own = self.settings
        return evaluate(
            self.dataset, fits.main, own.seed, fits.rounds, fits.saved, own.model.guard, own.report.rivals
        )

    def log(self, board: Board, evaluation: Evaluation, plots: dict[str, np.ndarray]) -> None:
        shown = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flattened(self.settings).items()
            if key.startswith(_BOARD_GROUPS)
        }
        scores = {
            f"score/{split}_{name}": own[name]
            for split, own in evaluation.scores.items()
            for name in ("rmse", "r2", "accuracy")
            if own and own.get(name) is not None
        }
        board.finish(evaluation.fit, shown | {"data": self.dataset.name}, scores, plots)

    def _fit(self, rows: np.ndarray, runner: Runner, time_share: float = 1) -> FitRecord:
        settings, budget = self.settings, self.settings.stop.time_budget
        settings = replace(settings, stop=replace(settings.stop, time_budget=budget and budget * time_share))
        return fit(self.dataset.learning(rows), settings, select=settings.data.select_inputs, runner=runner)

    def _round_models(self, rows: np.ndarray, runner: Runner, time_share: float) -> list[Model]:
        """The model, and the blend that it was distilled from, if any."""
        checkpoints = runner.checkpoints
        if checkpoints and (files := checkpoints.concluded(runner.prefix)):
            return list(map(load, files))
        fitted = self._fit(rows, runner, time_share)
        models = [one for one in (fitted.model, fitted.teacher) if one]
        if checkpoints and not runner.interrupted:
            checkpoints.conclude(runner.prefix, [one.to_bytes() for one in models])
        return models

    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        settings, folds = self.settings, self.settings.data.cross_validate
        if folds or not self.dataset.cross_validated:
            return cross_validation(self.dataset, folds, settings.seed) if folds else []
        slow = (
            settings.solver.name == "auto"
            or settings.model.hidden == "search"
            or settings.model.combine == "distil"
            or self.dataset.start is not None
        )
        return usual_rounds(self.dataset, settings.seed, slow)

    def _cross_validate(self, runner: Runner) -> tuple[list[Round], list[str]]:
        """The whole fit again for each round, so that its held-out rows inform nothing; and any notes."""
        rounds, asked, parts = [], self.settings.data.cross_validate, self._parts()
        for number, (rows, held) in enumerate(parts, start=1):
            runner.prefix = f"{ROUND} {number}, "
            try:
                if not runner.interrupted:
                    share = 1 if asked else 1 / len(parts)  # rounds that nobody asked for share one budget
                    rounds.append(Round(rows, held, *self._round_models(rows, runner, share)))
            except InputError as error:
                return [], [f"There is no cross-validated score, as round {number} failed: {error}"]
        return [] if runner.interrupted else rounds, []
