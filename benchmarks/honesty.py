"""Whether the command's scores and intervals hold, on simulated tables that are scored on fresh rows.

python -m benchmarks.honesty [--tables 40] [--jobs 2] [--parts sizes curves] [--overrides solver=lm]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.public_tables import print_row, rmse
from bptorch.cli.config import TrainConfig
from bptorch.cli.overrides import composed, for_hydra
from bptorch.cli.starting import start
from bptorch.evaluation.evaluate import Evaluation

FRESH_ROWS = 2_000
FRESH_GROUPS = 400
Rng = np.random.Generator
# Each takes inputs between -1 and 1.
SHAPES: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: x @ [1, -0.7, 0.4],
    lambda x: np.sin(2.5 * x[:, 0]) + x[:, 1] ** 2,
    lambda x: 2 * x[:, 0] * x[:, 1] + x[:, 2],
    lambda x: np.exp(x[:, 0]) / (1.5 + x[:, 1]),
]


def trained(x: Any, y: np.ndarray, given: list[str]) -> Evaluation:
    """A run of the command with these overrides, without the pages and the logs."""
    with tempfile.TemporaryDirectory() as folder:
        _named(x).assign(y=y).to_csv(path := Path(folder, "table.csv"), index=False)
        words = [f"data.path={path}", *given, "report.page=false", "logger=null"]
        return start(composed("train", for_hydra(words, TrainConfig)), f"{folder}/run", words, say=False)


def _named(x: Any) -> pd.DataFrame:
    return pd.DataFrame(x).rename(columns=lambda name: name if isinstance(name, str) else f"x{name}")


def _covered(run: Evaluation, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    low, high = run.saved.predict_interval(x)
    return (low <= y) & (y <= high)


def _reported(run: Evaluation, key: str) -> float:
    return float((run.scores["test"] or {})[key])


def sizes(rows: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    x = rng.uniform(-1, 1, (rows + FRESH_ROWS, 3))
    y = SHAPES[seed % len(SHAPES)](x) + rng.choice([0.1, 0.3, 0.6]) * rng.standard_normal(len(x))
    run = trained(x[:rows], y[:rows], given)
    fresh = (x[rows:], y[rows:])
    return [
        _covered(run, *fresh).mean(),
        _reported(run, "rmse") / rmse(run.saved.predict(fresh[0]), fresh[1]),
    ]


def funnel(rows: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    """The noise grows twentyfold across the first input."""
    x = rng.uniform(-1, 1, (rows + FRESH_ROWS, 3))
    y = SHAPES[seed % len(SHAPES)](x) + (0.525 + 0.475 * x[:, 0]) * rng.standard_normal(len(x))
    covered = _covered(trained(x[:rows], y[:rows], given), x[rows:], y[rows:])
    return [part.mean() for part in np.array_split(covered[np.argsort(x[rows:, 0])], 5)]


def noise(rows: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    independent, specimens, walks = rng.standard_normal((3, rows, 5))
    replicated = specimens[: rows // 3].repeat(3, axis=0)
    replicated[:, -1] += 0.05 * rng.standard_normal(len(replicated))
    walks = walks.cumsum(axis=0)
    dated = pd.DataFrame(walks[:, :-1]).assign(date=pd.date_range("2024-01-01", periods=rows))
    tables = [
        (independent[:, :-1], independent[:, -1]),
        (replicated[:, :-1], replicated[:, -1]),
        (dated, walks[:, -1]),
    ]
    return [_reported(trained(*table, given), "r2") for table in tables]


def classes(rows: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    x = rng.uniform(-1, 1, (rows + FRESH_ROWS, 3))
    scores = SHAPES[seed % len(SHAPES)](x)
    y = np.where(3 * (scores - np.median(scores)) + rng.logistic(size=len(x)) > 0, "pass", "fail")
    run = trained(x[:rows], y[:rows], given)
    correct = run.saved.predict(x[rows:]) == y[rows:]
    return [_reported(run, "accuracy"), correct.mean(), run.saved.predict_proba(x[rows:]).max(axis=1).mean()]


def _related(x: np.ndarray, y: np.ndarray, rows: int, given: list[str], **labels: Any) -> list[float]:
    """Train on the first rows. The others are of new groups."""
    run = trained(pd.DataFrame(x[:rows]).assign(**labels), y[:rows], given)
    ratio = _reported(run, "rmse") / rmse(run.saved.values(x[rows:])[:, 0], y[rows:])
    return [run.dataset.relation is not None, _covered(run, x[rows:], y[rows:]).mean(), ratio]


def curves(groups: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    """Specimens at 10 times. Each has a level that its three properties explain only in part."""
    specimens = rng.uniform(-1, 1, (groups + FRESH_GROUPS, 3))
    levels = 4 + SHAPES[seed % len(SHAPES)](specimens) + 0.4 * rng.standard_normal(len(specimens))
    time = np.tile(np.arange(1, 11), len(specimens))
    y = levels.repeat(10) * (1 - np.exp(-time / 3)) + 0.05 * rng.standard_normal(len(time))
    return _related(np.column_stack([specimens.repeat(10, axis=0), time]), y, 10 * groups, given)


def copies(groups: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    """Triplicates whose inputs are measured each time."""
    specimens = rng.uniform(-1, 1, (groups + FRESH_GROUPS, 3))
    levels = SHAPES[seed % len(SHAPES)](specimens) + 0.4 * rng.standard_normal(len(specimens))
    x = specimens.repeat(3, axis=0) + 0.005 * rng.standard_normal((3 * len(specimens), 3))
    return _related(x, levels.repeat(3) + 0.1 * rng.standard_normal(len(x)), 3 * groups, given)


def sources(groups: int, seed: int, rng: Rng, given: list[str]) -> list[float]:
    """Papers of 3 to 14 rows. Each covers a small region, and has a bias of its own."""
    papers = np.arange(count := groups + FRESH_GROUPS).repeat(rng.integers(3, 15, count))
    x = rng.uniform(-0.8, 0.8, (count, 3))[papers] + rng.uniform(-0.2, 0.2, (len(papers), 3))
    y = SHAPES[seed % len(SHAPES)](x) + 0.4 * rng.standard_normal(count)[papers]
    known = papers[papers < groups]
    noisy = y + 0.1 * rng.standard_normal(len(y))
    return _related(x, noisy, len(known), given, Reference=[f"paper {paper}" for paper in known])


_OF_GROUPS = ((9, 15, 40), ["groups found", "the 90% interval holds", "reported RMSE / true RMSE"])
PARTS = {
    sizes: ((12, 20, 50, 200, 1000), ["the 90% interval holds", "reported RMSE / true RMSE"]),
    funnel: ((100, 300, 1000), [f"fifth {number}" for number in range(1, 6)]),
    noise: ((30, 180, 600), ["R², independent", "R², replicated", "R², dated"]),
    classes: ((20, 50, 300), ["reported accuracy", "true accuracy", "probability of the chosen class"]),
    curves: _OF_GROUPS,
    copies: _OF_GROUPS,
    sources: _OF_GROUPS,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = {part.__name__: part for part in PARTS}
    parser.add_argument("--tables", type=int, default=40, help="of each size")
    parser.add_argument("--first", type=int, default=0, help="the first table's seed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--parts", nargs="+", choices=list(names), default=list(names))
    parser.add_argument("--overrides", nargs="+", default=[])
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.tables)
    for part in map(names.__getitem__, arguments.parts):
        counts, headings = PARTS[part]
        print_row(
            "rows" if PARTS[part] is not _OF_GROUPS else f"{part.__name__}: groups", *headings, header=True
        )
        for rows in counts:
            results = Parallel(arguments.jobs)(
                delayed(part)(
                    rows, seed, np.random.default_rng([seed, rows]), [f"seed={seed}", *arguments.overrides]
                )
                for seed in seeds
            )
            print_row(f"{rows:,}", *(f"{mean:.2f}" for mean in np.mean(results, axis=0)))
        print()


if __name__ == "__main__":
    main()
