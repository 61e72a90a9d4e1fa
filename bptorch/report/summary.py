"""The few lines that the command prints when training ends."""

import io

import numpy as np
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from bptorch.evaluation.evaluate import Evaluation
from bptorch.forecast.windows import future_rows
from bptorch.report import sentences, tables
from bptorch.report.text import printable, shortened

_MOST_ROWS = 24
_WIDEST_CELL = 48


def summary(evaluation: Evaluation, suggest_auto: bool) -> str:
    fit = evaluation.fit
    blocks = [[line] if (line := sentences.headline(evaluation)) else [], _scores(evaluation)]
    blocks.append(
        _capped(sentences.intervals(evaluation))
        + _capped(sentences.cross_validation(evaluation))
        + sentences.rivals(evaluation)
    )
    if len(evaluation.steps) > 1:
        blocks.append(
            [
                "The scores above are for the last step. Each step, from the same origins:",
                *aligned(tables.step_table(evaluation)),
            ]
        )
    if (
        evaluation.dataset.window is not None
        and not np.isnan(evaluation.values[future_rows(evaluation.dataset)]).all()
    ):
        blocks.append(["Forecast beyond the end of the file:", *aligned(tables.forecast_table(evaluation))])
    blocks.append([*(f"Warning: {line}" for line in sentences.warnings(evaluation)), *fit.notes])
    if fit.search is not None and fit.search.kind != "blend" and not fit.teacher:  # the page has those
        blocks.append([*aligned(tables.search_table(fit.search)), fit.search.verdict])
    blocks.append([f"{heading:<9}{text}" for heading, text in sentences.facts(evaluation).items()])
    if suggest_auto:
        blocks.append(["For a little more accuracy from other solvers and longer training, add solver=auto."])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _scores(evaluation: Evaluation) -> list[str]:
    fit, names = evaluation.fit, evaluation.fit.model.targets.names
    if len(names) > 1:
        lines = aligned(tables.target_table(evaluation))
    else:
        aims_at_goal = fit.last.stop_reason == "goal" or bool(fit.snapshots)
        lines = aligned(tables.score_table(evaluation, names[0], sse=aims_at_goal))
    if evaluation.classes and (scores := evaluation.scores["test"] or evaluation.scores["validation"]):
        table = tables.class_table(scores)
        split = sentences.held_out_name(evaluation) if evaluation.scores["test"] else "validation"
        lines += ["", *aligned(table._replace(header=[f"class ({split})", *table.header[1:]])), ""]
    return lines + sentences.scoring(evaluation)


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
