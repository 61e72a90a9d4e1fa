"""A run as a list of independent jobs."""

from dataclasses import dataclass, field, replace

import numpy as np

from bptorch.data.dataset import Dataset, Scoring
from bptorch.data.scheme import new_group_rounds, usual_rounds
from bptorch.data.splits import cross_validation, known_group_rows
from bptorch.inference.model import Model
from bptorch.messages import counted
from bptorch.run.study import RunSettings, Study
from bptorch.solvers.registry import cpu_threads, wanted_device

_NO_ROWS = np.zeros(0, int)
_SIDE_BY_SIDE_CELLS = 1_000_000  # past this, one fit keeps the cores busy, and several need much memory


@dataclass(frozen=True)
class Job:
    """One fit. It needs nothing from any other."""

    name: str  # also begins the keys of its stages in a checkpoint; empty for the main fit
    dataset: Dataset = field(repr=False)
    rows: np.ndarray = field(repr=False)  # of the dataset, to train on
    held: np.ndarray = field(repr=False)  # and to predict
    settings: RunSettings = field(repr=False)  # with its part of the time budget and of the threads
    start: Model | None = field(repr=False)
    beside: np.ndarray = field(repr=False, default_factory=lambda: _NO_ROWS)  # for the other score of groups

    @property
    def prefix(self) -> str:
        return f"{self.name}, " if self.name else ""

    def __str__(self) -> str:
        name = self.name or "main fit"
        held = len(self.held) + len(self.beside)
        return f"{name}: {counted(len(self.rows), 'training row')}, {held:,} held out"


@dataclass(frozen=True)
class Plan:
    main: Job  # of the training rows
    rounds: list[Job]  # of a cross-validation
    final: Job | None  # of every row, if the latest rows give the score: they say most about those to come
    workers: int  # the rounds that run side by side

    @property
    def jobs(self) -> list[Job]:
        return [self.main, *self.rounds, *([self.final] if self.final else [])]

    def __str__(self) -> str:
        return "\n".join(map(str, self.jobs))


def plan_run(study: Study, has_callbacks: bool = False) -> Plan:
    """The user's callbacks have state, so with any the rounds take turns."""
    settings, dataset, final, start = study
    splits = _with_other_score(dataset, _splits(study), settings.seed)
    threads = cpu_threads(settings)
    takes_turns = (
        has_callbacks
        or settings.trainer.processes > 1
        or dataset.inputs.size > _SIDE_BY_SIDE_CELLS
        or wanted_device(settings) == "cuda"
    )
    workers = 1 if takes_turns else max(min(threads, len(splits)), 1)
    budget = settings.stop.time_budget
    if budget and splits and not settings.data.cross_validate:
        budget /= len(splits)  # rounds that nobody asked for get one budget together
    of_round = replace(
        settings,
        stop=replace(settings.stop, time_budget=budget),
        trainer=replace(settings.trainer, threads=threads // workers),
    )
    return Plan(
        Job("", dataset, dataset.fit_rows, dataset.rows("test"), settings, start),
        [
            Job(f"cross-validation {number}", dataset, rows, held, of_round, start, beside)
            for number, (rows, held, beside) in enumerate(splits, start=1)
        ],
        Job("every row", final, final.rows("train"), final.rows("test"), settings, start) if final else None,
        workers,
    )


def _with_other_score(
    dataset: Dataset, splits: list[tuple[np.ndarray, np.ndarray]], seed: int
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each round's training rows, held-out rows, and rows for the score that is not the headline.

    A round that holds out whole groups also holds out a few rows of the others. The reverse would cost the
    headline too many rows, so it gets further rounds.
    """
    leads = dataset.scoring is Scoring.CROSS_VALIDATION and dataset.relation and dataset.relation.leads
    rounds = []
    for turn, (rows, held) in enumerate(splits):
        beside = known_group_rows(dataset, rows, turn, seed) if leads else _NO_ROWS
        rounds.append((np.setdiff1d(rows, beside) if leads else rows, held, beside))
    return rounds + [(rows, _NO_ROWS, held) for rows, held in new_group_rounds(dataset, seed)]


def _splits(study: Study) -> list[tuple[np.ndarray, np.ndarray]]:
    settings, dataset, _, start = study
    if folds := settings.data.cross_validate:
        return cross_validation(dataset, folds, settings.seed)
    if dataset.scoring is not Scoring.CROSS_VALIDATION:
        return []
    slow = (
        settings.solver.name == "auto"
        or settings.model.hidden == "search"
        or settings.model.combine == "distil"
        or start is not None
    )
    return usual_rounds(dataset, settings.seed, slow)
