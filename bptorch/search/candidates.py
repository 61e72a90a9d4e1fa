"""What ``solver=auto`` tries. The table's shape, the task and the user's settings decide it.

Work is counted in seconds of one present-day core, by formulas and never by a clock, so that the seed
fixes the result.
"""

from dataclasses import dataclass, replace
from typing import Any

from bptorch.nn.sizing import weight_count
from bptorch.settings import FitSettings
from bptorch.solvers.levenberg.solver import WEIGHTS
from bptorch.solvers.registry import SOLVERS
from bptorch.training.training_set import TrainingSet, jitter_copies

_WORK_A_ROW, _LEAST_WORK, _MOST_WORK = 0.019, 8.0, 400.0
_SHARES = {"bp": 0.1, "lm": 0.3}  # of the work, that one candidate may take
_LM_EPOCHS, _FEWEST_LM_EPOCHS = 110, 30  # that its size is chosen to allow, and without which it is not tried
_RESIDUALS_A_WEIGHT = 1.5
_FEW_ROWS_AN_INPUT = 10
SMALL_TABLE, _LARGE_TABLE = 3_000, 20_000


@dataclass(frozen=True)
class Candidate:
    name: str  # also the key of its stage in a checkpoint
    solver: str
    settings: FitSettings  # ``stop.max_epochs`` is what its share of the work allows
    sizes: list[int]
    epoch_work: float


def planned_work(rows: int, time_budget: float | None) -> float:
    return time_budget or min(max(_WORK_A_ROW * rows, _LEAST_WORK), _MOST_WORK)


def epoch_work(solver: str, sizes: list[int], rows: int, members: int) -> float:
    weights = weight_count(sizes)
    if solver == "bp":
        return members * rows * (15 + 0.2 * weights) * 1e-9
    jacobian = rows * sizes[-1] * weights * (3 + weights / 40)
    return 0.005 + members * (jacobian + weights**2 * (15 + weights / 17)) * 1e-9


def candidates(training_set: TrainingSet, settings: FitSettings) -> list[Candidate]:
    (rows, inputs), outputs, members = training_set.x.shape, training_set.t.shape[1], settings.model.members
    work, classes = (
        planned_work(rows, settings.stop.time_budget),
        training_set.coding.task == "classification",
    )
    found: dict[str, Candidate] = {}

    def add(solver: str, hidden: Any, remark: str = "", model: Any = None, **options: Any) -> None:
        own = replace(
            settings,
            model=replace(
                settings.model,
                hidden=hidden if settings.model.hidden in ("auto", "search") else settings.model.hidden,
                **(model or {}),
            ),
            solver=replace(settings.solver, name=solver, **options),
        )
        sizes = training_set.layer_sizes(own)
        learnt = rows * (jitter_copies(rows) if own.solver.jitter else 1)
        cost = epoch_work(solver, sizes, learnt, members)
        epochs = max(int(_SHARES[solver] * work / cost), 2)
        if solver == "lm" and (epochs < _FEWEST_LM_EPOCHS or weight_count(sizes) > WEIGHTS.most):
            return
        stop = replace(own.stop, max_epochs=min(epochs, own.stop.max_epochs))
        if stop.patience == "auto" and solver == "bp" and not classes:
            stop = replace(stop, patience=max(SOLVERS["bp"].patience(own.solver, learnt), 50))
        name = f"{solver} {'-'.join(map(str, sizes[1:-1]))}{remark}"
        found.setdefault(name, Candidate(name, solver, replace(own, stop=stop), sizes, cost))

    steep = {"init_scale": 3 * settings.model.init_scale}
    spread = {"init": "spread"}
    add("bp", "auto")
    if classes:
        add("bp", [96, 32], ", spread start", spread)
        add("bp", [128], ", spread start", spread)
    else:
        add("bp", [32, 16])
        add(
            "bp",
            [64, 32],
            ", steep start",
            steep | {"init": "nguyen_widrow"} if rows > SMALL_TABLE else steep,
            rate=0.004,
        )
    if rows <= (SMALL_TABLE if classes else _FEW_ROWS_AN_INPUT * inputs):
        for jitter in (0.3, 0.7):
            add("bp", [48, 16], f", jitter {jitter}", spread, jitter=jitter, rate=0.003)
    if rows >= _LARGE_TABLE:
        add("bp", [128, 64], ", batches of 64", batch_size=64, rate=0.05, momentum=0.9)

    def affordable(hidden: list[int]) -> bool:
        sizes = [inputs, *hidden, outputs]
        cheap = _LM_EPOCHS * epoch_work("lm", sizes, rows, members) <= _SHARES["lm"] * work
        return cheap and weight_count(sizes) * _RESIDUALS_A_WEIGHT <= rows * outputs

    shallow = max(filter(affordable, ([width] for width in range(2, 25))), default=[2])
    deep = max(filter(affordable, ([width, 2 * width // 3] for width in range(6, 49))), default=None)
    for hidden in (shallow, [max(shallow[0] // 4, 2)]):
        if hidden[0] >= min(outputs, 8):
            add("lm", hidden)
    if deep and deep[1] >= outputs:
        add("lm", deep)
        add("lm", deep, ", steep start", steep)
        deeper = max(
            filter(affordable, ([width, width, 2 * width // 3] for width in range(6, 49))), default=None
        )
        if deeper and deeper[2] >= outputs:
            add("lm", deeper, ", Nguyen-Widrow start", {"init": "nguyen_widrow", "init_scale": 1.5})
    return list(found.values())
