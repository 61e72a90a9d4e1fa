"""Solving a user's optimisation request: a table of input settings, or the reason why there is none."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bptorch.errors import InputError, suggestion
from bptorch.messages import Message
from bptorch.model.answers import WARNING_COLUMN, named_apart, prediction_columns, row_warnings
from bptorch.model.constraints import unit_rows
from bptorch.model.core import CoreModel
from bptorch.model.inputs import Input, NumberInput, UnusedInput
from bptorch.model.uncertainty import LEVEL
from bptorch.optimising.expressions import Condition, Parser
from bptorch.optimising.problem import Problem
from bptorch.optimising.search import Search
from bptorch.settings import check_count, check_number
from bptorch.tables.dates import DAY_ZERO
from bptorch.threads import one_blas_thread

ALTERNATIVES = 4
_SIGNS = {"maximise": -1, "maximize": -1, "minimise": 1, "minimize": 1}


@np.errstate(all="ignore")
def optimise(
    model: CoreModel,
    where: str | Sequence[str] | None = None,
    extrapolate: bool = False,
    whole: str | Sequence[str] | None = None,
    alternatives: int = ALTERNATIVES,
    interval: float | None = LEVEL,
    **goals: str | None,
) -> tuple[pd.DataFrame, list[Message]]:
    """The result of ``Model.optimise``, and warnings: of no skill, or of what the model's file lacks."""
    for key in goals.keys() - _SIGNS:
        raise InputError(
            "unknown_argument",
            "optimise has no argument '{key}'.{suggestion}",
            key=key,
            suggestion=suggestion(key, [*_SIGNS, "where", "extrapolate"]),
        )
    check_count("alternatives", alternatives, 0, 20)
    if interval is not None:
        check_number("interval", interval, 0, 1)
    if model.window:
        raise InputError(
            "optimising_forecast",
            "A forecast's inputs are past values, so there is nothing to set. Use predict.",
        )
    given = [(key, str(text)) for key, text in goals.items() if text is not None]
    conditions = [
        condition for text in _texts(where) for condition in Parser(model.schema, "where", text).conditions()
    ]
    if len(given) > 1 or not (given or conditions):
        example = (model.targets.classes or model.targets.names)[-1]
        raise InputError(
            "no_objective",
            "Give one of maximise and minimise, or conditions in where. For example: maximise={example}",
            example=example,
        )
    total = Parser(model.schema, *given[0]).objective() if given else None
    if whole is None:
        counts = [i for i, item in enumerate(model.inputs) if item.features and getattr(item, "whole", False)]
    else:
        counts = [i for text in _texts(whole) for i in Parser(model.schema, "whole", text).columns()]

    posed = partial(Problem, model, whole=counts, extrapolate=extrapolate)
    problem = posed(None if total is None else _SIGNS[given[0][0]] * total, conditions)
    with one_blas_thread():  # its matrices are small
        if (search := Search(problem)).run() is None:
            search.run(_any_point(model, posed, conditions, extrapolate))
        numbers = problem.numbers(search.with_alternatives(alternatives))
    # Remove the rounding errors that come from undoing the search's scaling.
    numbers = np.where(problem.whole | ~problem.numeric, numbers.round(), numbers)
    for end in (problem.least, problem.most):
        numbers = np.where(np.abs(numbers - end) < 1e-10 * problem.span, end, numbers)

    frame = _table(model, numbers, interval, total)
    frame.attrs["notes"] = [*_measured(model, total, given), *_scope(model, problem, extrapolate)]
    return frame, [*model.cautions, *_gaps(model, whole is None, extrapolate)]


def _texts(given: Any) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(map(str, given))


def _any_point(model: CoreModel, posed: Any, conditions: list[Condition], extrapolate: bool) -> np.ndarray:
    """Find a feasible point by adding the conditions one at a time, those on inputs first.

    Raises an error that names the first condition that cannot be met.
    """
    conditions = sorted(conditions, key=lambda condition: condition.sums[:, len(model.inputs) : -1].any())
    if (point := Search(posed(None, [])).run(any_will_do=True)) is None:
        raise InputError(
            "no_feasible_point",
            "No setting was found where the training rows lie. Add whole=[] or extrapolate=true.",
            overrides=[{"whole": []}, {"extrapolate": True}],
        )
    for count, condition in enumerate(conditions):
        problem = posed(None, conditions[: count + 1])
        if (found := Search(problem).run(any_will_do=True)) is not None:
            point = found
            continue

        def value(
            point: np.ndarray, problem: Problem = problem, weights: np.ndarray = condition.sums[0]
        ) -> float:
            numbers = problem.numbers(point[None])
            return float(np.r_[numbers[0], model.values(numbers)[0], 1] @ weights)

        nearest = ""
        if condition.categories is None:
            rises = value(point) < condition.low or len(condition.sums) > 1
            side = condition._replace(
                sums=condition.sums[:1],
                low=-np.inf if rises else condition.low,
                high=condition.high if rises else np.inf,
            )
            towards = posed(condition.sums[0] * (-1 if rises else 1), [*conditions[:count], side])
            point = point if (found := Search(towards).run(point)) is None else found
            inside = (problem.low <= point).all() and (point <= problem.high).all()
            if inside and not problem.violation(problem.terms(point[None]))[0]:
                continue
            used = np.flatnonzero(condition.sums[0])
            dated = (
                len(used) == 1
                and used[0] < len(model.inputs)
                and getattr(model.inputs[used[0]], "date", False)
            )
            reached = (
                _cells(model.inputs[used[0]], np.array([value(point)]))[0] if dated else f"{value(point):.5g}"
            )
            nearest = f"The nearest that can be reached is {condition.subject} = {reached}."
        others = list(
            dict.fromkeys(other.text for other in conditions[:count] if other.text != condition.text)
        )
        raise _unmet(
            condition.text,
            others,
            extrapolate,
            nearest,
            not posed(None, conditions[: count + 1], extrapolate=True).empty,
        )
    return point


def _unmet(condition: str, others: list[str], extrapolate: bool, nearest: str, can_widen: bool) -> InputError:
    if others and extrapolate:
        template = (
            "The condition {condition} cannot be met together with {others} within the inputs' ranges. "
            "{advice}"
        )
    elif others:
        template = (
            "The condition {condition} cannot be met together with {others}, where the training rows lie. "
            "{advice}"
        )
    elif extrapolate:
        template = "The condition {condition} cannot be met within the inputs' ranges. {advice}"
    else:
        template = "The condition {condition} cannot be met, where the training rows lie. {advice}"
    advice = [nearest] if nearest else []
    if can_widen:
        advice.append(
            "Give an input wider bounds in where." if extrapolate else "extrapolate=true searches further."
        )
    overrides = [{"extrapolate": True}] if can_widen and not extrapolate else []
    return InputError(
        "condition_unmet",
        template,
        condition=condition,
        others=others,
        advice=" ".join(advice),
        overrides=overrides,
    )


def _cells(item: Input, values: np.ndarray) -> Any:
    if not isinstance(item, NumberInput):
        return np.array(item.categories, object)[values.astype(int)]
    if isinstance(item, UnusedInput) and item.unit is None:  # it was text, which the model did not keep
        return values * np.nan
    if item.date:
        moments = pd.DatetimeIndex(DAY_ZERO + np.round(values * 86_400).astype("timedelta64[s]"))
        return moments if (values % 1).any() else moments.date
    return values.astype(np.int64) if item.whole and (values == values.round()).all() else values


def _table(
    model: CoreModel, numbers: np.ndarray, level: float | None, total: np.ndarray | None
) -> pd.DataFrame:
    frame = pd.DataFrame(
        {item.name: _cells(item, column) for item, column in zip(model.inputs, numbers.T, strict=True)}
    )
    values = model.values(numbers)
    warnings = row_warnings(model, frame, numbers, values)[0]
    if model.domain.constraints:
        past = model.domain.constraints.excess(unit_rows(model.inputs, numbers)).max(axis=1, initial=0) > 1e-6
        warnings[past & (warnings == "")] = "the training rows had no such combination of inputs"
    margins = None if level is None else model.margins(numbers, values, level)
    added = prediction_columns(model, values, margins, frame.columns, level)
    others = [(WARNING_COLUMN, warnings)]
    if total is not None and (np.count_nonzero(total) > 1 or total.sum() != 1):
        others.insert(0, ("objective", np.column_stack([numbers, values]) @ total[:-1] + total[-1]))
    return pd.concat([frame, pd.DataFrame(added | named_apart(others, [*frame, *added]))], axis=1)


def _measured(model: CoreModel, total: np.ndarray | None, given: list[tuple[str, str]]) -> list[Message]:
    lines = []
    for i, (low, high) in enumerate(model.targets.measured or []):
        name = model.targets.names[i]
        weight = 0 if total is None else total[len(model.inputs) + i]
        if weight:
            best, other = (high, low) if weight * _SIGNS[given[0][0]] < 0 else (low, high)
            lines.append(
                Message(
                    "best_measured",
                    "The best {name} measured in the training rows is {best:.6g}; the worst is {other:.6g}.",
                    name=name,
                    best=best,
                    other=other,
                )
            )
        else:
            lines.append(
                Message(
                    "measured_range",
                    "In the training rows, {name} was measured from {low:.6g} to {high:.6g}.",
                    name=name,
                    low=low,
                    high=high,
                )
            )
    return lines


def _scope(model: CoreModel, problem: Problem, extrapolate: bool) -> list[Message]:
    lines = []
    if extrapolate:
        lines.append(
            Message(
                "search_extrapolated",
                "Each input stayed in its training range, unless a condition gave it other bounds.",
            )
        )
    elif model.domain.constraints or model.domain.clusters:
        lines.append(
            Message(
                "search_within_domain",
                "The search stayed where the training rows lie (the applicability domain). "
                "extrapolate=true lets it leave.",
                overrides=[{"extrapolate": True}],
            )
        )
    if (counts := np.flatnonzero(problem.whole)).size:
        lines.append(
            Message(
                "whole_numbers",
                "Kept to whole numbers: {names}. To allow fractions, set whole=[].",
                names=[model.input_names[i] for i in counts],
                overrides=[{"whole": []}],
            )
        )
    return lines


def _gaps(model: CoreModel, guesses_whole: bool, extrapolate: bool) -> list[Message]:
    """Notes on what the model lacks, if it has an older format, was imported, or had no validation rows."""
    numbers = [item for item in model.inputs if isinstance(item, NumberInput) and item.features]
    quantities = model.task == "regression"
    gaps = []
    if not (model.domain.constraints or model.domain.clusters or extrapolate):
        gaps.append(
            Message(
                "no_domain",
                "This model's file does not record where its training rows lie together (the "
                "applicability domain), so each input only stays in its own range and a mixture needs its "
                "total in where.",
            )
        )
    if guesses_whole and any(item.whole is None for item in numbers):
        gaps.append(
            Message(
                "no_whole_numbers",
                "This model's file does not record which inputs are whole numbers, so name any in whole.",
            )
        )
    if quantities and model.targets.measured is None:
        gaps.append(
            Message(
                "no_measured_range", "This model's file does not record the best value that was measured."
            )
        )
    if quantities and model.uncertainty.residuals is None:
        gaps.append(
            Message(
                "no_residuals", "This model's file does not record its errors, so there are no intervals."
            )
        )
    return gaps
