"""What the textbook methods achieve. Nothing here is timed.

python -m benchmarks.methods DATA_FOLDER [--parts rules experiments pruning selection forecasts]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.public_tables import Split, print_row, rmse, splits
from bptorch import BPRegressor
from bptorch.cli.overrides import composed, quoted, settings_of
from bptorch.evaluation.evaluate import Evaluation, evaluate
from bptorch.fitting.fit import fit
from bptorch.loading.dataset import load_dataset
from bptorch.settings import RATE_RULES


def results(*overrides: str, seeds: int = 1) -> list[Evaluation]:
    """What the train command would find with these overrides, for the first few seeds."""
    settings = settings_of(composed("train", overrides))
    found = []
    data = load_dataset(settings.data, 0)
    for seed in range(seeds):
        found.append(evaluate(data, fit(data, replace(settings, seed=seed)), seed))
    return found


def _score(run: Evaluation, group: str, key: str) -> float:
    return float(((run.scores | run.baselines)[group] or {})[key])


def _mean_error(cases: list[Split], **options: Any) -> tuple[float, list[BPRegressor]]:
    plain = {"model.blend": False} | options.pop("overrides", {})
    models = [
        BPRegressor(random_state=seed, overrides=plain, **options).fit(case.x, case.y)
        for seed, case in enumerate(cases)
    ]
    errors = [
        rmse(model.predict(case.test_x), case.test_y) for model, case in zip(models, cases, strict=True)
    ]
    return float(np.mean(errors)), models


def rules(folder: Path) -> None:
    print_row("of 40 networks, those that reach the goal (median epochs)", *RATE_RULES, header=True)
    for name in ("xor", "sine", "ripple"):
        cells = []
        for rule in RATE_RULES:
            overrides = [
                f"experiment={name}",
                f"solver.adapt={rule}",
                "model.members=40",
                "stop.milestones=[]",
            ]
            try:
                members = results(*overrides)[0].fit.members
            except ValueError:  # every network diverged
                members = []
            epochs = [member.epochs for member in members if member.stop_reason == "goal"]
            cells.append(f"{len(epochs)} ({np.median(epochs):,.0f})" if epochs else "0")
        print_row(name, *cells)
    cases = list(splits(folder, "concrete", 5))
    print_row("concrete, test RMSE", *(f"{_mean_error(cases, adapt=rule)[0]:.2f}" for rule in RATE_RULES))


def experiments(folder: Path) -> None:
    print_row("experiment", "seeds that reach the goal", "worst training SSE", "worst test RMSE", header=True)
    for name, seeds in (("xor", 20), ("ripple", 20), ("sine", 20), ("abs_sine", 20), ("sinc", 5)):
        runs = results(f"experiment={name}", seeds=seeds)
        reached = sum(run.fit.last.stop_reason == "goal" for run in runs)
        test = f"{max(_score(run, 'test', 'rmse') for run in runs):.2g}" if runs[0].scores["test"] else ""
        print_row(
            name, f"{reached} of {seeds}", f"{max(_score(run, 'train', 'sse') for run in runs):.3g}", test
        )


def _teacher(seed: int) -> Split:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3_000, 5))
    y = np.tanh(x @ rng.uniform(-1, 1, (5, 4)) + rng.uniform(-1, 1, 4)) @ rng.uniform(-1, 1, 4)
    y += rng.normal(0, 0.05, len(y))
    return Split(x[:1_000], y[:1_000], x[1_000:], y[1_000:])


def pruning(folder: Path) -> None:
    print_row(
        "from 30 nodes",
        "nodes left: median",
        "removed",
        "test RMSE unpruned",
        "pruned",
        "change",
        header=True,
    )
    tables = {name: list(splits(folder, name)) for name in ("concrete", "energy", "yacht")}
    for name, cases in {"5-4-1 teacher": list(map(_teacher, range(10))), **tables}.items():
        (whole, _), (pruned, models) = (
            _mean_error(cases, hidden=[30], prune=method) for method in ("none", "both")
        )
        nodes = np.array([model.model_.hidden for model in models])
        cells = (
            f"{1 - nodes.mean() / 30:.0%}",
            f"{whole:#.3g}",
            f"{pruned:#.3g}",
            f"{pruned / whole - 1:+.1%}",
        )
        print_row(name, f"{np.median(nodes):g}", *cells)


def selection(folder: Path) -> None:
    print_row("table", "inputs kept, of 8", "test RMSE with all", "with selection", "change", header=True)
    for name in ("energy", "concrete"):
        cases = list(splits(folder, name))
        (whole, _), (fewer, models) = (_mean_error(cases, select_inputs=select) for select in (False, True))
        kept = np.mean([len(model.model_.inputs) for model in models])
        print_row(name, f"{kept:.1f}", f"{whole:#.3g}", f"{fewer:#.3g}", f"{fewer / whole - 1:+.1%}")


def forecasts(folder: Path) -> None:
    print_row("test RMSE", "last value", "linear", "bptorch, seed 0", "seeds 0 to 9", header=True)
    for name, last in (("sunspots", 68), ("airline", 24)):
        path = quoted(str(folder / f"{name}.csv"))
        runs = results(f"data.path={path}", "data.lags=12", f"data.test_last={last}", seeds=10)
        errors = [_score(run, "test", "rmse") for run in runs]
        first = (f"{_score(runs[0], group, 'rmse'):.1f}" for group in ("last_value", "linear", "test"))
        print_row(f"{name}, last {last}", *first, f"{min(errors):.1f} to {max(errors):.1f}")


def main() -> None:
    parts = {part.__name__: part for part in (rules, experiments, pruning, selection, forecasts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.folder)
        print()


if __name__ == "__main__":
    main()
