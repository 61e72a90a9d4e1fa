"""Doing one job of a plan."""

import numpy as np

from bptorch.data.dataset import Scoring
from bptorch.ensembles.context import Context
from bptorch.ensembles.record import FitRecord
from bptorch.evaluation.held_out import HeldOut, Round, other_answers
from bptorch.evaluation.scorer import Scorer
from bptorch.fitting.fit import fit
from bptorch.inference.model import Model, load
from bptorch.run.plan import Job


def run_job(job: Job, context: Context) -> FitRecord:
    dataset = job.dataset.training_on(job.rows)
    return fit(dataset, job.settings, context, select=job.settings.data.select_inputs, start=job.start)


def run_round(job: Job, context: Context, scorer: Scorer) -> Round:
    """The whole fit again, so that the held-out rows inform nothing; and the baselines on the same rows."""
    model, *teacher = _round_models(job, context)
    context.cancellation.check()
    settings = job.settings
    rivals = settings.report.rivals and job.dataset.scoring is Scoring.CROSS_VALIDATION
    with np.errstate(all="ignore"):  # a held-out outlier may overflow
        beside = HeldOut(job.beside, *scorer.predict(model, job.beside), {}) if len(job.beside) else None
        if not len(job.held):
            return Round(None, beside)
        others = other_answers(
            scorer, job.rows, job.held, next(iter(teacher), None), settings.seed, settings.model.guard, rivals
        )
        return Round(HeldOut(job.held, *scorer.predict(model, job.held), others), beside)


def _round_models(job: Job, context: Context) -> list[Model]:
    """The model, and the blend that it was distilled from, if any."""
    if context.checkpoint and (files := context.checkpoint.concluded()):
        return list(map(load, files))
    record = run_job(job, context)
    models = [model for model in (record.model, record.teacher) if model]
    if context.checkpoint:
        context.checkpoint.conclude([model.to_bytes() for model in models])
    return models
