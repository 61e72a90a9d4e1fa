"""A hybrid search: an evolutionary algorithm, then local refinement by SciPy's SLSQP.

The evolutionary step finds promising regions. A batch of points costs little more to evaluate than one
point, and this step handles categories, integers and small local optima. SLSQP (sequential least squares
programming) then starts from the best points, and follows the model's gradient subject to the constraints.
The budget is a count of steps, not a time, so the result is reproducible.
"""

import warnings
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from bptorch.optimising.problem import PINNED, Problem

DISTINCT = 0.2  # an alternative differs from each better row by this fraction of some input's range
_SAMPLE = 2_000  # points in the initial population
_BROOD = 600  # offspring in each generation
_PARENTS = 30
_ROUNDS = 3  # each round runs some generations, and then SLSQP
_GENERATIONS = 3
_STARTS = 12  # the most starting points for SLSQP in a round
_SLOPES = 110  # after this many gradient evaluations in a round, the remaining starts are skipped
_ITERATIONS = 40
_ROUNDINGS = 64
_PROJECTIONS = 12
_PENALTY = 5.0  # the weight of a constraint violation, relative to the objective's range
_MARGIN = 1e-7  # SLSQP ends this far inside a bound, so that "at least 45" is not 44.99999999


class Search:
    """A search that keeps every point it has evaluated. ``effort`` multiplies the work."""

    def __init__(self, problem: Problem, effort: int = 1, seed: int = 0) -> None:
        self.problem = problem
        self.effort = effort
        self.rng = np.random.default_rng(seed)
        self.points = np.empty((0, len(problem.low)))
        self.costs = np.empty(0)
        self.violations = np.empty(0)
        self.polished = self.points  # where SLSQP has begun or ended
        self.scale = 1.0
        self.slopes = 0

    def run(self, known: np.ndarray | None = None, any_will_do: bool = False) -> np.ndarray | None:
        """The best feasible point, or None if none is found. ``known`` is an extra candidate point."""
        problem = self.problem
        count = _SAMPLE * self.effort
        if problem.empty:
            return None
        typical = problem.typical()
        near = typical[self.rng.integers(len(typical), size=count // 2)]
        near += self.rng.normal(size=near.shape) * self.rng.uniform(0, 0.3, (len(near), 1)) * problem.numeric
        self._try(self._repaired(np.vstack([typical, near, self._random(count // 2)])))
        self.scale = float(np.ptp(self.costs)) or 1.0
        if known is not None:
            self._try(known[None])
        for _ in range(_ROUNDS * self.effort):
            if any_will_do and not self.violations.all():
                break
            for _ in range(_GENERATIONS):
                self._try(self._repaired(self._offspring()))
            self.slopes = 0
            for start in self._best_separated(_STARTS, DISTINCT / 2, self.polished):
                if self.slopes < _SLOPES:
                    self._polish(start, problem.low, problem.high)
            self._polish(self.points[self._merits(strict=True).argmin()], problem.low, problem.high)
        return self.best()

    def best(self, apart: np.ndarray | None = None) -> np.ndarray | None:
        """The best feasible point that is distinct from the points in ``apart``, or None."""
        usable = self.violations == 0
        if apart is not None:
            usable &= _gaps(self.points, apart) >= DISTINCT - PINNED
        merits = self._merits(strict=True)
        return self.points[np.where(usable, merits, np.inf).argmin()] if usable.any() else None

    def with_alternatives(self, count: int) -> np.ndarray:
        """The best point and up to ``count`` more. Each is the best that is distinct from earlier ones."""
        for polishes in (True, False):  # polishing an alternative may find a new best
            chosen = self.points[:0]
            while len(chosen) <= count:
                starts = 2 if polishes and len(chosen) else 0
                for start in self._best_separated(starts, DISTINCT, chosen):
                    low, high = self.problem.low.copy(), self.problem.high.copy()
                    for other in chosen:
                        i = np.abs(start - other).argmax()
                        if start[i] > other[i]:
                            low[i] = min(max(low[i], other[i] + DISTINCT), start[i])
                        else:
                            high[i] = max(min(high[i], other[i] - DISTINCT), start[i])
                    self._polish(start, low, high, _ITERATIONS // 3)
                if (found := self.best(chosen)) is None:
                    break
                chosen = np.vstack([chosen, found])
        return chosen

    def _try(self, points: np.ndarray) -> np.ndarray:
        """Evaluate and store the points. Returns their merits."""
        problem = self.problem
        terms = problem.terms(points)
        near = problem.rows.excess(terms)[:, problem.pinned & ~problem.linear].sum(axis=1)
        self.points = np.vstack([self.points, points])
        self.costs = np.append(
            self.costs, terms @ problem.objective + 100 * near * (self.scale if len(self.costs) else 0)
        )
        self.violations = np.append(self.violations, problem.violation(terms))
        return self._merits()[-len(points) :]

    def _merits(self, strict: bool = False) -> np.ndarray:
        """The penalised objective of each point. Lower is better.

        Unless ``strict``, a slightly infeasible point can still rank well, since it may be a good start.
        """
        return self.costs / self.scale + _PENALTY * self.violations + 1e3 * strict * (self.violations > 0)

    def _best_separated(self, count: int, gap: float, apart: np.ndarray) -> np.ndarray:
        """Greedily choose the best points that are at least ``gap`` from each other and from ``apart``."""
        points = self.points[np.argsort(self._merits(), kind="stable")]
        chosen: list[np.ndarray] = []
        points = points[: _SAMPLE * (1 if len(apart) > 10 else 10)]
        points = points[_gaps(points, apart) >= gap]
        while len(points) and len(chosen) < count:
            chosen.append(points[0])
            points = points[_gaps(points, points[:1]) >= gap]
        return np.reshape(chosen, (-1, self.points.shape[1]))

    def _random(self, count: int) -> np.ndarray:
        """Random points. A tenth of the values lie at each end of their range, where optima often are."""
        low, high = self.problem.low, self.problem.high
        points = low + (high - low) * self.rng.uniform(-0.125, 1.125, (count, len(low))).clip(0, 1)
        for i, allowed in self.problem.allowed.items():
            points[:, i] = self.rng.choice(np.flatnonzero(allowed), count)
        return points

    def _offspring(self) -> np.ndarray:
        """Copy the best points, and change a few inputs by random reset, crossover or Gaussian mutation."""
        rng = self.rng
        parents = self._best_separated(_PARENTS, DISTINCT / 2, self.points[:0])
        parents = np.vstack([self.points[self._merits(strict=True).argmin()], parents])
        parent, other = parents[(len(parents) * rng.uniform(size=(2, _BROOD)) ** 2).astype(int)]
        steps = (
            rng.normal(size=parent.shape) * 10 ** rng.uniform(-2, -0.5, (_BROOD, 1)) * self.problem.numeric
        )
        changed = np.choose(rng.integers(3, size=(_BROOD, 1)), [self._random(_BROOD), other, parent + steps])
        draws = np.where(self.problem.low < self.problem.high, rng.uniform(size=parent.shape), np.inf)
        limit = np.maximum(draws.min(axis=1, keepdims=True), rng.uniform(size=(_BROOD, 1)) ** 2)
        return np.where(draws <= limit, changed, parent)

    def _repaired(self, points: np.ndarray) -> np.ndarray:
        """Clip points to the bounds, project them towards the linear constraints, and round integers."""
        problem = self.problem
        size = len(problem.owner)
        for i, allowed in problem.allowed.items():
            wrong = ~allowed[points[:, i].astype(int)]
            points[wrong, i] = self.rng.choice(np.flatnonzero(allowed), wrong.sum())
        weights, low, high = (part[problem.linear] for part in problem.rows)
        free = problem.numeric & (problem.low < problem.high)
        slopes = weights[:, :size] @ (problem.owner[:, None] == np.arange(len(free))) * free
        moves = slopes / np.square(slopes).sum(axis=1, keepdims=True).clip(1e-12)
        pinned = high - low < PINNED
        together = np.linalg.pinv(slopes[pinned], rcond=1e-6).T
        points = points.clip(problem.low, problem.high)
        for _ in range(_PROJECTIONS if len(weights) else 0):
            sums = problem.units(points) @ weights[:, :size].T
            misses = sums.clip(low, high) - sums
            worst = np.abs(misses * ~pinned).argmax(axis=1)
            steps = (misses * ~pinned)[np.arange(len(points)), worst, None] * moves[worst]
            points = points + steps + (misses[:, pinned] - steps @ slopes[pinned].T) @ together
            points = points.clip(problem.low, problem.high)
        return self._rounded(points)

    def _rounded(self, points: np.ndarray) -> np.ndarray:
        """Randomised rounding of the integer inputs, so that some points still meet a constraint on a sum."""
        numbers = self.problem.numbers(points)
        whole = np.floor(numbers.round(9) + self.rng.uniform(size=points.shape))
        return np.where(self.problem.whole, self.problem.points(whole), points)

    def _polish(
        self, start: np.ndarray, low: np.ndarray, high: np.ndarray, iterations: int = _ITERATIONS
    ) -> None:
        """Run SLSQP with the integers relaxed. Then fix their best rounding, and refine the other inputs."""
        problem = self.problem
        free = problem.numeric & (low < high)
        end = self._descend(start, free, low, high, iterations)
        if (free & problem.whole).any():
            roundings = np.unique(self._rounded(np.tile(end, (_ROUNDINGS, 1))), axis=0)
            end = roundings[self._try(roundings).argmin()]
            end = self._descend(end, free & ~problem.whole, low, high, iterations // 2)
        self._try(end[None])
        self.polished = np.vstack([self.polished, start, end])

    def _descend(
        self, start: np.ndarray, free: np.ndarray, low: np.ndarray, high: np.ndarray, iterations: int
    ) -> np.ndarray:
        problem = self.problem
        weights, least, most = problem.rows
        if not free.any():
            return start

        def point(x: bytes) -> np.ndarray:
            full = start.copy()
            full[free] = np.frombuffer(x)
            return full.clip(low, high)

        @lru_cache(1)
        def terms(x: bytes) -> np.ndarray:
            return problem.terms(point(x)[None])[0]

        @lru_cache(1)
        def slopes(x: bytes) -> np.ndarray:
            self.slopes += 1
            return problem.slopes(point(x))[:, free]

        def constraint(kind: str, rows: np.ndarray, bounds: np.ndarray) -> dict[str, object]:
            return {
                "type": kind,
                "fun": lambda x: rows @ terms(x.tobytes()) - bounds,
                "jac": lambda x: rows @ slopes(x.tobytes()),
            }

        # SLSQP needs linearly independent equalities, and constraints that depend on the free inputs.
        jacobian = weights @ slopes(start[free].tobytes())
        basis, singular_values, _ = np.linalg.svd(jacobian[problem.pinned], full_matrices=False)
        basis = basis.T[singular_values > 1e-7]
        moving = ~problem.pinned & (~problem.linear | np.abs(jacobian).any(axis=1))
        lower, upper = moving & np.isfinite(least), moving & np.isfinite(most)
        margins = np.where(problem.linear, -PINNED, _MARGIN)
        constraints = [
            constraint("eq", basis @ weights[problem.pinned], basis @ least[problem.pinned]),
            constraint(
                "ineq",
                np.vstack([weights[lower], -weights[upper]]),
                np.r_[(least + margins)[lower], (margins - most)[upper]],
            ),
        ]
        objective = problem.objective / self.scale
        with warnings.catch_warnings(action="ignore"):  # a step may pass a bound by a rounding error
            found = minimize(
                lambda x: objective @ terms(x.tobytes()),
                start[free],
                jac=lambda x: objective @ slopes(x.tobytes()),
                method="SLSQP",
                bounds=list(zip(low[free], high[free], strict=True)),
                constraints=[
                    group for group, used in zip(constraints, (len(basis), moving.any()), strict=True) if used
                ],
                options={"maxiter": iterations, "ftol": _MARGIN / 2},
            )
        return point(found.x.tobytes()) if np.isfinite(found.x).all() else start


def _gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The Chebyshev distance from each point to the nearest of ``others``."""
    return cdist(points, others, "chebyshev").min(axis=1, initial=np.inf)
