"""A fit, scored on its dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.cells import Cell
from bptorch.data.cleaning import outliers_among
from bptorch.data.dataset import Dataset, Scoring
from bptorch.ensembles.record import FitRecord
from bptorch.evaluation.held_out import HeldOut, other_answers
from bptorch.evaluation.scorer import Comparison, Scorer
from bptorch.evaluation.scores import Scores, beyond, finite, mean_and_spread
from bptorch.evaluation.steps import step_scores
from bptorch.forecast.steps import coming
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.uncertainty import LEVEL


@dataclass(frozen=True)
class Evaluation:
    """The arrays have a row for each of the dataset's.

    ``actual`` and ``predicted`` are (rows, targets) numbers, with NaN where nothing was measured; or for
    classes (rows,) positions in ``classes``, with -1.
    """

    dataset: Dataset
    fit: FitRecord  # with a forecast at its last step alone
    saved: Model  # the fit's model, unless it then trained on the test rows too
    unseen_rows: int  # as in its ``FitRecord``
    seed: int
    classes: list[Any] | None  # the model's, then any that only test rows have
    fitted: np.ndarray  # ``Model.values``, with a column for each of ``classes``
    values: np.ndarray  # the same, but from a round that held the row out if that is how the score is made
    margins: np.ndarray | None  # of the intervals around ``values``
    actual: np.ndarray
    predicted: np.ndarray
    held: np.ndarray  # the rows of the test score
    outliers: list[Cell]
    scores: dict[str, Scores | None]  # "train", "validation", "test", and "test_without_wild"
    baselines: dict[str, Scores | None]  # on the rows of the test score
    baselines_without_outliers: dict[str, Scores | None]  # empty if none of those rows has an outlier
    comparisons: list[Comparison]  # that the network did not win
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
        """The split to judge by: the test rows, or the training rows if there are none."""
        if self.kind == "cross_validation":
            return self.kind
        return "test" if self.scores["test"] else "train"

    @property
    def split(self) -> np.ndarray:
        """What each row's ``values`` are."""
        if self.kind != "cross_validation":
            return self.dataset.split
        return np.where(np.isin(np.arange(len(self.values)), self.held), self.kind, self.dataset.split)

    def rows(self, split: str) -> np.ndarray:
        """Those to draw: an outlier would squeeze all others into a corner."""
        return self.valid(np.flatnonzero(self.split == split))

    def valid(self, rows: np.ndarray) -> np.ndarray:
        """Those of these rows that have no outlier."""
        return rows[~np.isin(rows, [cell.row for cell in self.outliers])]


@np.errstate(all="ignore")  # an outlier among the test rows may overflow; its scores then become None
def evaluate(
    dataset: Dataset,
    fit: FitRecord,
    seed: int,
    rounds: Sequence[HeldOut] = (),
    final: tuple[Dataset, FitRecord] | None = None,
    guard: bool = True,
    rivals: bool = True,
) -> Evaluation:
    """Combine a run's fits into its scores.

    Args:
        dataset: The run's rows.
        fit: That of its training rows.
        seed: For samples of rows.
        rounds: Those of a cross-validation.
        final: The rows and the fit of the saved model, if that has trained on the test rows too.
        guard: Whether outliers are set apart.
        rivals: Without them, the only trained baseline is linear.
    """
    scorer, train, test = Scorer(dataset, fit.model), dataset.fit_rows, dataset.rows("test")
    fitted, margins = scorer.predict(fit.model, np.arange(len(dataset.split)))
    values, pooled = fitted.copy(), dataset.scoring is Scoring.CROSS_VALIDATION and len(rounds) > 0
    crossed = HeldOut.joined(rounds) if rounds else None
    tested = None
    if len(test):
        others = other_answers(scorer, train, test, fit.teacher, seed, guard, rivals)
        tested = HeldOut(test, fitted[test], margins[test], others)
    latest, saved = final or (dataset, fit)
    scored = crossed if pooled else tested
    held = scored.rows if scored else test
    if scored:
        values[held], margins[held] = scored.values, scored.margins
    if dataset.window and dataset.window.every_step:  # the last rows are the coming steps
        ahead, reach = coming(saved.model, saved.model.read(latest.inputs.iloc[-1:]), LEVEL)
        values[-len(ahead) :], margins[-len(ahead) :] = ahead, np.nan if reach is None else reach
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
    baselines = scored.baselines if scored else {}
    naive = ["last_value", "last_season"][: 1 + (dataset.window.season > 1)] if dataset.window else []
    plain = ["linear", *naive, "majority" if scorer.classes else "mean"]
    return Evaluation(
        dataset=dataset,
        fit=replace(fit, model=fit.model.at_horizon),
        saved=saved.model,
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
        baselines=_baseline_scores(scorer, baselines, held, slice(None)) or dict.fromkeys(plain),
        baselines_without_outliers={} if valid.all() else _baseline_scores(scorer, baselines, held, valid),
        comparisons=[
            comparison
            for name, other in baselines.items()
            if name != plain[-1]
            for comparison in scorer.comparisons(name, held[valid], values[held[valid]], other[valid])
        ],
        intervals=_intervals(scorer, train[valid_train], held, values, margins),
        cross_validation=_cross_validation(scorer, crossed, rounds) if crossed else None,
        steps=step_scores(dataset, fit.model, test)
        if dataset.window and dataset.window.every_step and len(test)
        else [],
    )


def _baseline_scores(
    scorer: Scorer, values: dict[str, np.ndarray], held: np.ndarray, some: np.ndarray | slice
) -> dict[str, Scores | None]:
    scores = {name: scorer.score(held[some], one[some]) for name, one in values.items()}
    if (majority := scores.get("majority")) and majority["auc"] is not None:
        majority["auc"] = 0.5  # a constant ranks nothing, though it differs a little between rounds
    return scores


def _intervals(
    scorer: Scorer, usual: np.ndarray, held: np.ndarray, values: np.ndarray, margins: np.ndarray
) -> Scores | None:
    if np.isnan(margins).all():
        return None
    outside = pd.DataFrame(beyond(scorer.actual[held] - values[held], margins[held]), columns=scorer.names)
    coverage = (outside <= 0).sum() / outside.count()
    widths = pd.DataFrame(margins[usual].mean(axis=-1), columns=scorer.names)
    return {
        "level": LEVEL,
        "half_width": {name: finite(one.median()) for name, one in widths.items()},
        "half_width_range": {name: [finite(one.min()), finite(one.max())] for name, one in widths.items()},
        "test_coverage": {name: finite(share) for name, share in coverage.items()},
    }


def _cross_validation(scorer: Scorer, crossed: HeldOut, rounds: Sequence[HeldOut]) -> Scores:
    """``mean`` pools the rows: a mean of the rounds' RMSEs is too low, and of single rows it is the MAE."""
    measure = "rmse" if scorer.classes is None else "accuracy"
    cuts = np.cumsum([len(held.rows) for held in rounds])[:-1]

    def gathered(whole: Any, each: list[Any]) -> Scores:
        group = mean_and_spread([one[measure] for one in each])
        group |= {"mean": whole[measure], "standard_error": whole["standard_error"]}
        if "per_target" in whole:
            group["per_target"] = {
                name: gathered(whole["per_target"][name], [one["per_target"][name] for one in each])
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
