"""Carrying a plan out: the main fit under Lightning, then the rounds side by side, then the scores."""

import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch

from bptorch.cancellation import Cancellation
from bptorch.ensembles.checkpoints import Checkpoints, JobCheckpoint, StaleCheckpoint
from bptorch.ensembles.context import Context
from bptorch.ensembles.record import FitRecord
from bptorch.ensembles.stages import plain_loop
from bptorch.errors import Cancelled, InputError
from bptorch.evaluation.evaluate import Evaluation, evaluate
from bptorch.evaluation.held_out import Round
from bptorch.evaluation.scorer import Scorer
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.run.jobs import run_job, run_round
from bptorch.run.plan import Job, plan_run
from bptorch.run.progress import ProgressEvent, Tracker
from bptorch.run.study import Study
from bptorch.solvers.torch_threads import one_numpy_thread
from bptorch.training.trainer import Plugins, TrainerLoop

_SECONDS_BETWEEN_EVENTS = 0.1


@dataclass(frozen=True)
class Session:
    """What a run is carried out with, beside its settings and its rows."""

    plugins: Plugins = field(default_factory=Plugins)
    checkpoints: Checkpoints | None = None  # with these, a cancelled run ends with the model that it has
    cancellation: Cancellation = field(default_factory=Cancellation)
    progress: Callable[[ProgressEvent], object] | None = None
    keep: Callable[[Model], object] = id  # gets the model as soon as there is one, and any that replaces it


class Fits(NamedTuple):
    main: FitRecord
    rounds: list[Round]
    final: FitRecord | None


class Execution:
    def __init__(self, study: Study, session: Session) -> None:
        self.study = study
        self.session = session
        self.plan = plan_run(study, has_callbacks=bool(session.plugins.callbacks))
        self.tracker = Tracker(self.plan, session.progress)

    def fits(self) -> Fits:
        plan = self.plan
        session = self.session
        main = self._main_fit()
        rounds: list[Round] = []
        final = None
        try:
            session.cancellation.check()
            if plan.rounds:
                rounds, notes = self._cross_validate(Scorer(self.study.dataset, main.model))
                main = main.with_notes(notes)
            if plan.final:
                self.tracker.begin("training on every row")
                final = run_job(plan.final, self._context(plan.final, under_lightning=True))
                session.keep(final.model)
                self.tracker.meters[plan.final.name].finish()
        except (Cancelled, KeyboardInterrupt):
            if not (session.checkpoints and session.cancellation.requested):
                raise
            main = main.stopped_by("interrupted")
        return Fits(main, rounds, final)

    def combine(self, fits: Fits) -> Evaluation:
        study = self.study
        settings = study.settings
        self.tracker.begin("scoring")
        final = (study.final_dataset, fits.final) if study.final_dataset and fits.final else None
        rivals = settings.report.rivals and not self.session.cancellation.requested
        evaluation = evaluate(
            study.dataset, fits.main, settings.seed, fits.rounds, final, settings.model.guard, rivals
        )
        if evaluation.saved.targets.no_skill and not self.session.cancellation.requested:
            self.session.keep(evaluation.saved)
        self.tracker.finish()
        return evaluation

    def _main_fit(self) -> FitRecord:
        session = self.session
        job = self.plan.main
        self.tracker.begin("training")
        context = replace(self._context(job, under_lightning=True), salvages=session.checkpoints is not None)
        try:
            record = run_job(job, context)
            has_advanced = record.last.epochs and context.checkpoint and context.checkpoint.has_advanced
            if not has_advanced:  # a model that was saved before may be more complete
                session.cancellation.check()
            session.keep(record.model)
        finally:
            session.cancellation.deferred = False
        context.meter.finish()
        return record.with_notes(session.plugins.notes(record))

    def _cross_validate(self, scorer: Scorer) -> tuple[list[Round], list[Message]]:
        """The rounds' results; or none, and a note on the first that failed."""
        self.tracker.begin("cross-validation")

        def attempt(job: Job) -> Round | InputError:
            context = self._context(job, under_lightning=bool(self.session.plugins.callbacks))
            try:
                return run_round(job, context, scorer)
            except InputError as error:
                if self.tracker.listener_failed:
                    raise
                return error
            finally:
                context.meter.finish()

        rounds = list[Round]()
        jobs = self.plan.rounds
        results = map(attempt, jobs) if self.plan.workers == 1 else self._side_by_side(attempt, jobs)
        for number, result in enumerate(results, start=1):
            if isinstance(result, InputError) and not len(jobs[number - 1].held):
                return [done for done in rounds if done.held], []  # the headline stands
            if isinstance(result, InputError):
                note = Message(
                    "round_failed",
                    "There is no cross-validated score, as round {number} failed: {cause}",
                    number=number,
                    cause=result.message,
                    warning=True,
                )
                return [], [note]
            rounds.append(result)
        return rounds, []

    def _side_by_side[Result](self, work: Callable[[Job], Result], jobs: list[Job]) -> list[Result]:
        """This thread only waits and reports, so it can leave at once. The others then stop by themselves."""
        pool = ThreadPoolExecutor(self.plan.workers, initializer=torch.set_num_threads, initargs=(1,))
        try:
            with one_numpy_thread(), warnings.catch_warnings():  # threads may restore each other's filters
                futures = [pool.submit(copy_context().run, work, job) for job in jobs]
                pending = set(futures)
                while pending:
                    done, pending = wait(pending, _SECONDS_BETWEEN_EVENTS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    self.session.cancellation.check()
                    self.tracker.report()
            return [future.result() for future in futures]
        except StaleCheckpoint:
            pool.shutdown(cancel_futures=True)  # the run begins again, and nothing of this one may linger
            raise
        except BaseException:
            self.session.cancellation.request()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _context(self, job: Job, under_lightning: bool) -> Context:
        session = self.session
        dataset = job.dataset.training_on(job.rows) if under_lightning else None
        return Context(
            loop=TrainerLoop(session.plugins, dataset, job.settings, job.prefix) if dataset else plain_loop,
            checkpoint=JobCheckpoint(session.checkpoints, job.prefix) if session.checkpoints else None,
            cancellation=session.cancellation,
            meter=self.tracker.meters[job.name],
        )
