"""Runs of a few problems with several depths, side by side."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bptorch.evaluation.evaluate import Evaluation
from bptorch.report.figures import legend, log_y, panels
from bptorch.report.style import COLOURS
from bptorch.report.tables import Table
from bptorch.report.text import number


def depth_records(runs: list[Evaluation]) -> list[dict[str, Any]]:
    return [
        {
            "data": run.dataset.name,
            "hidden": run.fit.start_hidden,
            "epochs": run.fit.last.epochs,
            "stop_reason": run.fit.last.stop_reason,
            "train_sse": (run.scores["train"] or {}).get("sse"),
            "test_rmse": (run.scores["test"] or {}).get("rmse"),
        }
        for run in runs
    ]


def depth_table(records: list[dict[str, Any]]) -> Table:
    rows = [
        [
            record["data"],
            str(record["hidden"]),
            f"{record['epochs']:,}",
            record["stop_reason"],
            number(record["train_sse"]),
            number(record["test_rmse"]),
        ]
        for record in records
    ]
    return Table(["", "hidden", "epochs", "stop", "training SSE", "test RMSE"], rows, words=(0, 1, 3))


def depth_figure(runs: list[Evaluation], figure: Figure) -> pd.DataFrame:
    """For each problem, the kept member's training error against epochs, and below it the test error."""
    names = list(dict.fromkeys(run.dataset.name for run in runs))
    grid = panels(figure, 2 * len(names), len(names), size=(2.1, 1.7))
    for name, curves, bars in zip(names, grid, grid[len(names) :], strict=False):
        problem_runs = [run for run in runs if run.dataset.name == name]
        labels = ["-".join(map(str, run.fit.start_hidden)) for run in problem_runs]
        lines = []
        for run, colour in zip(problem_runs, COLOURS, strict=False):
            member = run.fit.members.index(run.fit.last)
            history = run.fit.history
            lines += curves.plot(
                history.epochs[:, member], history.curves["error/train"][:, member], color=colour
            )
        curves.set(title=name, xlabel="epoch", ylabel="training error")
        log_y(curves)
        errors = [(run.scores["test"] or {}).get("rmse") or np.nan for run in problem_runs]
        bars.bar_label(bars.bar(range(len(problem_runs)), errors, color=COLOURS), fmt="%.2g")
        bars.set_xticks(range(len(problem_runs)), labels)
        bars.set(xlabel="hidden layers", ylabel="test RMSE")
    legend(figure, [(line, f"hidden {label}") for line, label in zip(lines, labels, strict=True)])
    return pd.DataFrame(depth_records(runs)).astype({"hidden": str})
