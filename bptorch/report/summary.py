"""The lines that the command prints when training ends: the score, the warnings and the notes."""

import io
from collections.abc import Iterator

import numpy as np
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from bptorch.evaluation.evaluate import Evaluation
from bptorch.forecast.windows import future_rows
from bptorch.report import sentences, tables
from bptorch.report.makeup import brief_facts, polynomial_weight
from bptorch.report.text import printable, shortened

_MOST_ROWS = 24
_WIDEST_CELL = 48

# Where solver=auto lowered the error in the benchmarks: on large tables, and on those with hardly any noise.
_AUTO_ROWS = 2_000
_AUTO_R2 = 0.99


def summary(evaluation: Evaluation) -> str:
    fit = evaluation.fit
    facts = brief_facts(fit) | ({"Distil": text} if (text := sentences.distilled(evaluation)) else {})
    if fit.search and fit.search.kind == "size":
        facts["Search"] = fit.search.verdict
    blocks = [
        _scores(evaluation),
        *_forecast(evaluation),
        [f"Warning: {warning}" for warning in sentences.warnings(evaluation)],
        [str(note) for note in evaluation.notes if not note.warning],
        [f"{heading:<10}{text}" for heading, text in facts.items()],
    ]
    if _auto_could_help(evaluation):
        blocks.append(
            ["On a table like this, solver=auto is often a little more accurate, and takes longer."]
        )
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _scores(evaluation: Evaluation) -> list[str]:
    fit = evaluation.fit
    names = evaluation.fit.model.targets.names
    if headline := sentences.headline(evaluation):
        lines = [headline, *sentences.other_scores(evaluation)]
    elif len(names) > 1:
        lines = sentences.target_heading(evaluation) + aligned(tables.target_table(evaluation, brief=True))
        lines += filter(None, [sentences.computed(evaluation)])
    else:
        aims_at_goal = fit.last.stop_reason == "goal" or bool(fit.snapshots)
        lines = aligned(tables.score_table(evaluation, names[0], sse=aims_at_goal))
    lines += sentences.group_scores(evaluation)
    if evaluation.kind != "cross_validation":  # with test rows, cross-validation gives a second score
        lines += _capped(sentences.cross_validation(evaluation))
    lines += [rival for rival in sentences.rivals(evaluation) if not rival.warning]
    return (
        lines
        + _capped(sentences.intervals(evaluation))
        + sentences.outliers(evaluation)
        + sentences.scoring(evaluation)
    )


def _forecast(evaluation: Evaluation) -> Iterator[list[str]]:
    if len(evaluation.steps) > 1:
        heading = "The scores above are for the last step ahead. These are for each step:"
        yield [heading, *aligned(tables.step_table(evaluation))]
    if evaluation.dataset.window and not np.isnan(evaluation.values[future_rows(evaluation.dataset)]).all():
        yield ["Forecast beyond the end of the file:", *aligned(tables.forecast_table(evaluation))]


def _auto_could_help(evaluation: Evaluation) -> bool:
    """True only after the default blend, and only if polynomials have at most half of its weight."""
    fit = evaluation.fit
    # Its gain is on rows like the validation rows, and not on new groups.
    validation = {} if fit.new_groups is not None else evaluation.scores["validation"] or {}
    if not fit.search or fit.search.kind != "blend" or fit.teacher or polynomial_weight(fit.model) > 0.5:
        return False
    return len(evaluation.dataset.fit_rows) >= _AUTO_ROWS or (validation.get("r2") or 0) >= _AUTO_R2


def aligned(table: tables.Table, most: int = _MOST_ROWS) -> list[str]:
    grid = Grid.grid(
        *(Column(justify="left" if i in table.words else "right") for i in range(len(table.header))),
        padding=(0, 0, 0, 2),
        pad_edge=True,
    )
    for row in (table.header, *table.rows):
        grid.add_row(*(Text(shortened(cell, _WIDEST_CELL)) for cell in row))
    Console(file=(text := io.StringIO()), width=10**6, color_system=None, force_jupyter=False).print(grid)
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    return lines[:1] + _capped(lines[1:], most)


def _capped(lines: list[str], most: int = _MOST_ROWS) -> list[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"  ... and {len(lines) - most:,} more in the files"]
