"""Does the search reach the model's own optimum, and how good is that? python -m benchmarks.optimise

The long search is the better of ours with eight times the work, and of SciPy's differential evolution.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from scipy.stats import qmc

from bptorch import BPRegressor
from bptorch.inference.model import Model
from bptorch.optimising.expressions import Parser
from bptorch.optimising.problem import Problem
from bptorch.optimising.search import Search

_NOISE = 0.03  # as a fraction of the function's standard deviation
_HARTMANN = {
    3: (
        [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    ),
    6: (
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ],
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ],
    ),
}


class Case(NamedTuple):
    name: str
    function: Callable[[np.ndarray], np.ndarray]  # from (inputs, rows); to be minimised
    bounds: list[tuple[float, float]]
    rows: int
    where: str = ""
    minimise: str = "y"


def _branin(x: np.ndarray) -> np.ndarray:
    bowl = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return bowl**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def _camel(x: np.ndarray) -> np.ndarray:
    return (4 - 2.1 * x[0] ** 2 + x[0] ** 4 / 3) * x[0] ** 2 + x[0] * x[1] + 4 * (x[1] ** 2 - 1) * x[1] ** 2


def _hartmann(x: np.ndarray) -> np.ndarray:
    widths, centres = map(np.array, _HARTMANN[len(x)])
    return -np.exp(-(widths * np.square(x.T[:, None] - centres / 1e4)).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def _styblinski_tang(x: np.ndarray) -> np.ndarray:
    return (x**4 - 16 * x**2 + 5 * x).sum(axis=0) / 2


def _friedman(x: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def _borehole(x: np.ndarray) -> np.ndarray:
    radius, reach, upper, head, lower, foot, length, conductivity = x
    log = np.log(reach / radius)
    return (
        2
        * np.pi
        * upper
        * (head - foot)
        / log
        / (1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower)
    )


_BOREHOLE = [
    (0.05, 0.15),
    (100, 5e4),
    (63070, 115600),
    (990, 1110),
    (63.1, 116),
    (700, 820),
    (1120, 1680),
    (9855, 12045),
]
CASES = [
    Case("Branin", _branin, [(-5, 10), (0, 15)], 100),
    Case("six-hump camel", _camel, [(-2, 2), (-1, 1)], 150, "x1 + x2 >= 0.8"),
    Case("Hartmann 3", _hartmann, [(0, 1)] * 3, 200),
    Case("Styblinski-Tang", _styblinski_tang, [(-4.5, 4.5)] * 4, 500),
    Case("Friedman", _friedman, [(0, 1)] * 5, 300, "y >= 20", "x1 + x2 + 2*x4 + x5"),
    Case("Hartmann 6", _hartmann, [(0, 1)] * 6, 1000),
    Case("borehole", _borehole, _BOREHOLE, 300, "y >= 120, x7 = 1400", "1000*x1 + x4 - x6"),
    Case("Styblinski-Tang", _styblinski_tang, [(-4.5, 4.5)] * 8, 1000, "x1 + x2 + x3 = 0"),
]


def _long_search(model: Model, case: Case, extrapolate: bool) -> tuple[float, float]:
    """The lowest objective, and its range over the points that were tried."""
    total = Parser(model.schema, "", case.minimise).objective()
    conditions = Parser(model.schema, "", case.where).conditions()
    problem = Problem(model, total, conditions, [], extrapolate)
    (search := Search(problem, effort=8, seed=1)).run()

    def merit(points: np.ndarray) -> np.ndarray:
        terms = problem.terms(points.T)
        return terms @ problem.objective + 1e3 * (problem.violation(terms) > 0) + problem.violation(terms)

    bounds = list(zip(problem.low, problem.high + 1e-12, strict=True))
    options = {
        "vectorized": True,
        "updating": "deferred",
        "polish": False,
        "tol": 0,
        "maxiter": 300,
        "seed": 0,
    }
    ends: list[Any] = [differential_evolution(merit, bounds, **options).x, search.best()]
    numbers = problem.numbers(
        np.vstack([min(ends, key=lambda end: merit(end[:, None])[0]), search.points[:4000]])
    )
    values = np.column_stack([numbers, model.values(numbers)]) @ total[:-1]
    return values[0], np.ptp(values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--extrapolate", action="store_true")
    options = parser.parse_args()
    print("| function | inputs | rows | minimise, where | short of the long search | seconds ", end="")
    print("| predicted y | true y | lowest true y of a row |")
    print("|---" * 9 + "|")
    for case in CASES:
        rng = np.random.default_rng(options.seed)
        x = qmc.scale(
            qmc.LatinHypercube(len(case.bounds), seed=rng).random(case.rows), *np.transpose(case.bounds)
        )
        truth = case.function(x.T)
        y = pd.Series(truth + rng.normal(0, _NOISE * truth.std(), len(x)), name="y")
        model = BPRegressor().fit(x, y).model_
        started = time.perf_counter()
        optima = model.optimise(minimise=case.minimise, where=case.where, extrapolate=options.extrapolate)
        best = optima.iloc[0]
        seconds = time.perf_counter() - started
        lowest, span = _long_search(model, case, options.extrapolate)
        gap = max(best.get("objective", best.predicted_y) - lowest, 0) / span
        true = case.function(best[model.input_names].to_numpy(float)[:, None])[0]
        question = ", ".join(filter(None, [case.minimise, case.where]))
        cells = [case.name, len(case.bounds), case.rows, f"`{question}`", f"{gap:.3%}", f"{seconds:.1f}"]
        cells += [f"{best.predicted_y:.4g}", f"{true:.4g}", "" if case.where else f"{truth.min():.4g}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
