"""The few lines that the command prints when training ends."""

from bptorch.report import sentences, tables
from bptorch.report.results import Results
from bptorch.report.text import printable, shortened, width

_MOST_ROWS = 24
_WIDEST_CELL = 48


def summary(results: Results, suggest_auto: bool) -> str:
    fit = results.fit
    blocks = [[f"{heading:<9}{text}" for heading, text in sentences.facts(results).items()] + fit.notes]
    if fit.search is not None:
        blocks.append([*aligned(tables.search_table(fit.search)), fit.search.verdict])
    blocks.append(_scores(results))
    blocks.append(_capped(sentences.intervals(results)) + _capped(sentences.cross_validation(results)))
    if results.dataset.window is not None:
        blocks.append(["Forecast beyond the end of the file:", *aligned(tables.forecast_table(results))])
    advice = [f"Warning: {line}" for line in sentences.warnings(results)]
    if suggest_auto:
        advice.append("To try other solvers and sizes and keep the best, add solver=auto.")
    return "\n\n".join("\n".join(map(printable, block)) for block in [*blocks, advice] if block)


def _scores(results: Results) -> list[str]:
    fit, names = results.fit, results.fit.model.targets.names
    if len(names) > 1:
        lines = aligned(tables.target_table(results))
    else:
        aims_at_goal = fit.last.stop_reason == "goal" or bool(fit.snapshots)
        lines = aligned(tables.score_table(results, names[0], sse=aims_at_goal))
    if results.scores["test"] is None:
        lines.append("There are no test rows, so none of these is a test score.")
    elif results.scores["validation"] is not None:
        lines.append(sentences.VALIDATION)
    return lines


def aligned(table: tables.Table) -> list[str]:
    rows = [[shortened(cell, _WIDEST_CELL) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for position, cell in enumerate(row):
            padding = " " * (widths[position] - width(cell))
            cells.append(cell + padding if position in table.words else padding + cell)
        lines.append(("  " + "  ".join(cells)).rstrip())
    return lines[:1] + _capped(lines[1:])


def _capped(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_ROWS + 1:
        return lines
    return [*lines[:_MOST_ROWS], f"  ... and {len(lines) - _MOST_ROWS:,} more in the run's files"]
