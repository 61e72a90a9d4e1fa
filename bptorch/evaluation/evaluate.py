"""Score a fitted model on its dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.cells import Cell
from bptorch.data.cleaning import outliers_among
from bptorch.data.dataset import WITHIN, Dataset, Scoring
from bptorch.ensembles.record import FitRecord
from bptorch.evaluation.held_out import HeldOut, Round, other_answers
from bptorch.evaluation.scorer import Comparison, Scorer
from bptorch.evaluation.scores import Scores, beyond, finite, mean_and_std, of_target
from bptorch.evaluation.steps import step_scores
from bptorch.forecast.steps import coming
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.uncertainty import LEVEL

# Luck can reach these. For two equal classes, this AUC goes with about this R² of the probabilities.
_LEAST_R2 = 0.05
_LEAST_AUC = 0.62


@dataclass(frozen=True)
class Evaluation:
    """A fit with its predictions and scores. The arrays have a row for each row of the dataset.

    For a regression, ``actual`` and ``predicted`` are (rows, targets), with NaN where nothing was measured.
    For classes they are (rows,) positions in ``classes``, with -1 for a missing label.
    """

    dataset: Dataset
    fit: FitRecord  # for a forecast, its model predicts only the last step
    saved: Model  # the fit's model, unless it then trained on the test rows too
    unseen_rows: int  # as in its ``FitRecord``
    seed: int
    classes: list[Any] | None  # the model's, then any that only test rows have
    fitted: np.ndarray  # ``Model.values``, with a column for each of ``classes``
    values: np.ndarray  # like ``fitted``, but out-of-fold if the score is cross-validated
    margins: np.ndarray | None  # of the intervals around ``values``
    actual: np.ndarray
    predicted: np.ndarray
    held: np.ndarray  # the rows of the test score
    outliers: list[Cell]
    scores: dict[str, Scores | None]  # "train", "validation", "test", and "test_without_wild"
    other_score: Scores | None  # on known groups if "test" is on new groups, and the other way round
    baselines: dict[str, Scores | None]  # on the rows of the test score
    baselines_without_outliers: dict[str, Scores | None]  # empty if none of those rows has an outlier
    comparisons: list[Comparison]  # with each baseline that the network did not beat
    intervals: Scores | None
    cross_validation: Scores | None
    steps: list[Scores]  # of a forecast

    @property
    def notes(self) -> list[Message]:
        return [*self.dataset.notes, *self.fit.notes]

    @property
    def kind(self) -> str:
        return (
            "cross_validation"
            if self.dataset.scoring is Scoring.CROSS_VALIDATION and len(self.held)
            else "test_rows"
        )

    @property
    def held_out(self) -> str:
        """The split to report: the test rows, or the training rows if there are none."""
        if self.kind == "cross_validation":
            return self.kind
        return "test" if self.scores["test"] else "train"

    @property
    def split(self) -> np.ndarray:
        """The split that each row's ``values`` belong to."""
        if self.kind != "cross_validation":
            return self.dataset.split
        return np.where(np.isin(np.arange(len(self.values)), self.held), self.kind, self.dataset.split)

    def rows(self, split: str) -> np.ndarray:
        """The rows of a split to draw. Outliers are left out, since they would stretch the axes."""
        return self.valid(np.flatnonzero(self.split == split))

    def valid(self, rows: np.ndarray) -> np.ndarray:
        """The given rows, without those that have an outlier."""
        return rows[~np.isin(rows, [cell.row for cell in self.outliers])]


@np.errstate(all="ignore")  # an outlier among the test rows may overflow; its scores then become None
def evaluate(
    dataset: Dataset,
    fit: FitRecord,
    seed: int,
    rounds: Sequence[Round] = (),
    final: tuple[Dataset, FitRecord] | None = None,
    guard: bool = True,
    rivals: bool = True,
) -> Evaluation:
    """Combine a run's fits into its scores.

    Args:
        dataset: The run's rows.
        fit: The fit to the training rows.
        seed: Fixes the samples of rows.
        rounds: The predictions of each cross-validation round.
        final: The rows and the fit of the saved model, if that has trained on the test rows too.
        guard: Whether to detect outliers, and to score with and without them.
        rivals: Whether to fit the quadratic and tree baselines as well as the linear baseline.
    """
    scorer = Scorer(dataset, fit.model)
    train = dataset.fit_rows
    test = dataset.rows("test")
    fitted, margins = scorer.predict(fit.model, np.arange(len(dataset.split)))
    values = fitted.copy()
    held_outs = [done.held for done in rounds if done.held]
    pooled = dataset.scoring is Scoring.CROSS_VALIDATION and len(held_outs) > 0
    crossed = HeldOut.joined(held_outs) if held_outs else None
    tested = None
    if len(test):
        others = other_answers(scorer, train, test, fit.teacher, seed, guard, rivals)
        tested = HeldOut(test, fitted[test], margins[test], others)
    latest, saved = final or (dataset, fit)
    scored = crossed if pooled else tested
    held = scored.rows if scored else test
    if scored:
        values[held] = scored.values
        margins[held] = scored.margins
    if dataset.window and dataset.window.every_step:  # the last rows are the future steps
        ahead, ahead_margins = coming(saved.model, saved.model.read(latest.inputs.iloc[-1:]), LEVEL)
        values[-len(ahead) :] = ahead
        margins[-len(ahead) :] = np.nan if ahead_margins is None else ahead_margins
    elif final and len(new := dataset.rows("unlabelled")):
        values[new], margins[new] = scorer.predict(saved.model, new)

    outliers = outliers_among(dataset, train) + outliers_among(dataset, test) if guard else []
    valid, valid_train = (~np.isin(rows, [cell.row for cell in outliers]) for rows in (held, train))
    scores = {"train": scorer.score(train[valid_train], fitted[train[valid_train]]), "validation": None}
    if fit.validation is not None:
        known = valid_train & ~np.isnan(fit.validation).any(axis=1)
        scores["validation"] = scorer.score(train[known], scorer.aligned(fit.model, fit.validation[known]))
    scores["test"] = scorer.score(held, values[held], uncertainty=True)
    if not valid.all():
        scores["test_without_wild"] = scorer.score(held[valid], values[held[valid]], uncertainty=True)
    within = dataset.rows(WITHIN)
    beside = [done.beside for done in rounds if done.beside]
    other = HeldOut.joined(beside or [HeldOut(within, fitted[within], margins[within], {})])
    baselines = scored.baselines if scored else {}
    naive = ["last_value", "last_season"][: 1 + (dataset.window.season > 1)] if dataset.window else []
    plain = ["linear", *naive, "majority" if scorer.classes else "mean"]
    return Evaluation(
        dataset=dataset,
        fit=replace(fit, model=fit.model.at_horizon),
        saved=_with_no_skill(saved.model, scores),
        unseen_rows=saved.unseen_rows,
        seed=seed,
        classes=scorer.classes,
        fitted=fitted,
        values=values,
        margins=None if np.isnan(margins).all() else margins,
        actual=scorer.actual,
        predicted=values.argmax(axis=1) if scorer.classes else values,
        held=held,
        outliers=outliers,
        scores=scores,
        other_score=_other_score(scorer, other),
        baselines=_baseline_scores(scorer, baselines, held, slice(None)) or dict.fromkeys(plain),
        baselines_without_outliers={} if valid.all() else _baseline_scores(scorer, baselines, held, valid),
        comparisons=[
            comparison
            for name, other in baselines.items()
            if name != plain[-1]
            for comparison in scorer.comparisons(name, held[valid], values[held[valid]], other[valid])
        ],
        intervals=_intervals(scorer, train[valid_train], held, values, margins),
        cross_validation=_cross_validation(scorer, crossed, held_outs) if crossed else None,
        steps=step_scores(dataset, fit.model, test)
        if dataset.window and dataset.window.every_step and len(test)
        else [],
    )


def _other_score(scorer: Scorer, other: HeldOut) -> Scores | None:
    by_relation = Scorer(scorer.dataset.by_relation, scorer.model)
    return by_relation.score(other.rows, other.values, uncertainty=True)


def _with_no_skill(model: Model, scores: dict[str, Scores | None]) -> Model:
    """The model, with the targets that it hardly predicts by the headline score.

    A forecast's few test rows may vary too little for R², so it goes by its validation score.
    """
    headline = None if model.window else scores.get("test_without_wild") or scores["test"]
    if not (quoted := headline or scores["validation"]):
        return model
    measure, least = ("r2", _LEAST_R2) if model.targets.classes is None else ("auc", _LEAST_AUC)
    figures = [of_target(quoted, name)[measure] for name in model.targets.names]
    weak = [target for target, figure in enumerate(figures) if figure is not None and figure < least]
    return replace(model, schema=replace(model.schema, targets=replace(model.targets, no_skill=weak)))


def _baseline_scores(
    scorer: Scorer, values: dict[str, np.ndarray], held: np.ndarray, subset: np.ndarray | slice
) -> dict[str, Scores | None]:
    scores = {name: scorer.score(held[subset], predicted[subset]) for name, predicted in values.items()}
    if (majority := scores.get("majority")) and majority["auc"] is not None:
        majority["auc"] = 0.5  # a constant has no ranking, though it differs a little between rounds
    return scores


def _intervals(
    scorer: Scorer, train: np.ndarray, held: np.ndarray, values: np.ndarray, margins: np.ndarray
) -> Scores | None:
    if np.isnan(margins).all():
        return None
    outside = pd.DataFrame(beyond(scorer.actual[held] - values[held], margins[held]), columns=scorer.names)
    coverage = (outside <= 0).sum() / outside.count()
    widths = pd.DataFrame(margins[train].mean(axis=-1), columns=scorer.names)
    return {
        "level": LEVEL,
        "half_width": {name: finite(column.median()) for name, column in widths.items()},
        "half_width_range": {
            name: [finite(column.min()), finite(column.max())] for name, column in widths.items()
        },
        "test_coverage": {name: finite(fraction) for name, fraction in coverage.items()},
    }


def _cross_validation(scorer: Scorer, crossed: HeldOut, rounds: Sequence[HeldOut]) -> Scores:
    """The scores of a cross-validation, in which ``mean`` pools the rows of all rounds.

    The mean of the rounds' RMSEs would be too low. With one row per round, it would be the MAE.
    """
    measure = "rmse" if scorer.classes is None else "accuracy"
    cuts = np.cumsum([len(held.rows) for held in rounds])[:-1]

    def gathered(pooled: Any, per_round: list[Any]) -> Scores:
        group = mean_and_std([scores[measure] for scores in per_round])
        group |= {"mean": pooled[measure], "standard_error": pooled["standard_error"]}
        if "per_target" in pooled:
            group["per_target"] = {
                name: gathered(
                    pooled["per_target"][name], [scores["per_target"][name] for scores in per_round]
                )
                for name in scorer.names
            }
        return group

    network, linear = (
        gathered(
            scorer.score(crossed.rows, values, uncertainty=True),
            list(map(scorer.brief_score, np.split(crossed.rows, cuts), np.split(values, cuts))),
        )
        for values in (crossed.values, crossed.baselines["linear"])
    )
    return {"rounds": len(rounds), "measure": measure, **network, "linear": linear}
