"""Every setting of a fit, with its default and its range. The command and the estimators share these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from numbers import Integral, Real
from typing import Any, NoReturn

from bptorch.errors import InputError, suggestion, unknown_setting

ACTIVATIONS = ("tanh", "sigmoid")
OUTPUTS = ("linear", "sigmoid", "tanh", "softmax")
INITIALISATIONS = ("glorot", "nguyen_widrow", "uniform", "half_uniform", "gaussian", "spread", "normalised")
RATE_RULES = ("guarded", "printed", "multiplicative", "off")
SIZINGS = ("auto", "sqrt", "kolmogorov", "search")
MOST_MEMBERS = 65_536
SOLVERS = ("bp", "lm", "direct", "iga", "auto")
STARTS = ("random", "iga")  # any other value is the path of a saved model
PRUNINGS = {  # with the settings that each uses
    "auto": ("width", "significance", "tolerance"),  # "redundant" in a blend, and otherwise "both"
    "both": ("width", "significance", "tolerance"),
    "dead_zone": ("width", "tolerance"),
    "stepwise": ("significance", "tolerance"),
    "redundant": ("tolerance",),
    "none": (),
}
# What ``auto`` stands for in a plain network. The parts of a blend have their own values.
PLAIN: dict[str, Any] = {
    **{"depth": 1, "init": "glorot", "ramps": 0, "log": False},
    **{"rate": 0.01, "momentum": 0.5, "batch_size": 1, "lasso": 0.0, "decay": 0.0},
}


def or_plain(value: Any, key: str) -> Any:
    """The setting's value, or for ``auto`` that of a plain network."""
    return PLAIN[key] if value == "auto" else value


def check_choice(key: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        names = [str(choice) for choice in choices]
        raise InputError(
            "not_a_choice",
            "{key}={value} is not one of {choices:60}.{suggestion}",
            key=key,
            value=str(value),
            choices=names,
            suggestion=suggestion(str(value), names),
            overrides=[{key: choice} for choice in choices],
        )


def check_count(key: str, value: Any, low: int, high: float = 2**62, words: Sequence[Any] = ()) -> None:
    """Check that the value is a whole number from ``low`` to ``high``, or one of ``words``."""
    if isinstance(value, str | None) and value in words:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == 2**62 else f"from {low} to {high}"
        _refuse_value(
            key, value, [f"a whole number {span}", *("null" if word is None else word for word in words)]
        )


def check_number(
    key: str, value: Any, low: float, high: float = math.inf, ends: str = "()", auto: bool = False
) -> None:
    """Check that the value is between ``low`` and ``high``, or is "auto" if ``auto`` allows that.

    ``ends`` gives the interval's brackets: "[)" includes ``low`` and excludes ``high``.
    """
    if auto and isinstance(value, str) and value == "auto":
        return
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (low < number < high or (ends[0], number) == ("[", low) or (ends[1], number) == ("]", high)):
        span = f"{'at least' if ends[0] == '[' else 'above'} {low:g}"
        if high < math.inf:
            span += f" and {'at most' if ends[1] == ']' else 'below'} {high:g}"
        _refuse_value(key, value, [f"a number {span}", "auto"] if auto else [f"a number {span}"])


def _refuse_value(key: str, value: Any, allowed: list[str]) -> NoReturn:
    raise InputError(
        "out_of_range",
        "{key}={value} must be {allowed}.",
        key=key,
        value=str(value),
        allowed=", or ".join(allowed),
    )


def flattened(config: Any, prefix: str = "") -> dict[str, Any]:
    """Every setting under its override's key."""
    values: dict[str, Any] = {}
    for item in fields(config):
        value = getattr(config, item.name)
        key = prefix + item.name
        values |= flattened(value, f"{key}.") if is_dataclass(value) else {key: value}
    return values


@dataclass
class ModelSettings:
    hidden: Any = "auto"  # one of SIZINGS, or the layer sizes
    sqrt_constant: int = 5
    activation: str = "tanh"
    output: str = "auto"
    init: str = "auto"
    init_scale: float = 1.0  # multiplies the first layer's starting weights
    members: int = 8
    combine: str = "average"
    blend: bool = True  # whether ``hidden=auto`` blends several kinds of ensemble
    depth: Any = "auto"  # the number of hidden layers of ``hidden=auto``
    ramps: Any = "auto"  # the most ramps for one input
    log: Any = "auto"  # whether skewed inputs and positive targets are modelled on a log scale
    linear: bool = True  # whether a blend may have a linear and a quadratic part
    distil_weights: int = 200  # the most weights in the network of ``combine=distil``
    scale: bool = True
    guard: bool = True  # whether missing-value codes and outliers are kept out of training
    calibrate: bool = True  # whether probabilities and interval widths are fitted to out-of-fold errors

    def __post_init__(self) -> None:
        if isinstance(self.hidden, str):
            check_choice("model.hidden", self.hidden, SIZINGS)
        else:
            self.hidden = list(self.hidden) if hasattr(self.hidden, "__iter__") else [self.hidden]
            if not self.hidden:
                raise InputError("no_hidden_layer", "model.hidden needs at least one layer, such as [16].")
            for size in self.hidden:
                check_count("model.hidden", size, 1)
            self.hidden = [int(size) for size in self.hidden]
        check_count("model.sqrt_constant", self.sqrt_constant, 1, 10)
        check_choice("model.activation", self.activation, ACTIVATIONS)
        check_choice("model.output", self.output, ("auto", *OUTPUTS))
        check_choice("model.init", self.init, ("auto", *INITIALISATIONS))
        check_number("model.init_scale", self.init_scale, 0, 100, "(]")
        check_count("model.members", self.members, 1, MOST_MEMBERS)
        check_choice("model.combine", self.combine, ("average", "best", "distil"))
        check_count("model.depth", self.depth, 1, 4, words=["auto"])
        check_count("model.ramps", self.ramps, 0, 64, words=["auto"])
        check_choice("model.log", self.log, ("auto", True, False))
        check_count("model.distil_weights", self.distil_weights, 4, 1_000)


@dataclass
class ImmuneSettings:
    population: int = 50
    memory: int = 10
    generations: int = 300
    concentration: float = 1.0  # how hard crowding is penalised; 0 gives a plain genetic algorithm

    def __post_init__(self) -> None:
        check_count("solver.iga.population", self.population, 4, 10_000)
        check_count("solver.iga.memory", self.memory, 1, self.population // 2)
        check_count("solver.iga.generations", self.generations, 1)
        check_number("solver.iga.concentration", self.concentration, 0, ends="[)")


@dataclass
class SolverSettings:
    name: str = "bp"
    rate: Any = "auto"
    output_rate: float | None = None
    momentum: Any = "auto"
    adapt: str = "guarded"
    adapt_step: float = 0.002
    tolerance: float = 1.5
    batch_size: Any = "auto"
    shuffle: bool = True
    average: float = 0.9  # the weight of the old value in the running average of the epochs' weights
    lasso: Any = "auto"  # the group lasso penalty on each input's outgoing weights, times √rows
    decay: Any = "auto"  # the weight decay penalty on all weights, times the number of rows
    backend: str = "auto"
    bayesian: bool = True  # whether Levenberg-Marquardt regularises
    relevance: bool = False  # whether ``lm`` has a prior, and ``direct`` a scale, for each input
    jitter: float = 0.0  # the standard deviation of the noise on training copies of the scaled inputs
    start: str = "random"
    network: str | None = None  # the network to start from, in a .mat file with several
    iga: ImmuneSettings = field(default_factory=ImmuneSettings)

    def __post_init__(self) -> None:
        check_choice("solver", self.name, SOLVERS)
        check_number("solver.rate", self.rate, 0, 1, "(]", auto=True)
        if self.output_rate is not None:
            check_number("solver.output_rate", self.output_rate, 0, 1, "(]")
        check_number("solver.momentum", self.momentum, 0, 1, "[)", auto=True)
        check_choice("solver.adapt", self.adapt, RATE_RULES)
        check_number("solver.adapt_step", self.adapt_step, 0, 1)
        check_number("solver.tolerance", self.tolerance, 1, ends="[)")
        check_count("solver.batch_size", self.batch_size, 1, words=["auto", "full"])
        check_number("solver.lasso", self.lasso, 0, ends="[)", auto=True)
        check_number("solver.decay", self.decay, 0, ends="[)", auto=True)
        check_number("solver.average", self.average, 0, 1, "[)")
        check_choice("solver.backend", self.backend, ("auto", "torch", "matrix", "compiled", "fused"))
        check_number("solver.jitter", self.jitter, 0, 10, "[]")
        self.start = str(self.start)
        if self.start != "random" and self.name not in ("bp", "lm", self.start):
            raise InputError(
                "start_for_other_solver",
                "solver.start={start} is for solver=bp and solver=lm, not solver={self}.",
                start=self.start,
                self=self.name,
                overrides=[{"solver": "bp"}, {"solver": "lm"}],
            )

    @property
    def saved_start(self) -> str | None:
        """The path of the model of a warm start."""
        return None if self.start in STARTS else self.start


@dataclass
class PruneSettings:
    name: str = "auto"
    width: float = 0.1
    significance: float = 0.05
    tolerance: float = 0.02  # the rise in validation RMSE, over the best seen, that a removal may cost

    def __post_init__(self) -> None:
        check_choice("prune", self.name, list(PRUNINGS))
        check_number("prune.width", self.width, 0)
        check_number("prune.significance", self.significance, 0, 1)
        check_number("prune.tolerance", self.tolerance, 0, ends="[)")


@dataclass
class StopSettings:
    max_epochs: int = 100_000
    patience: Any = "auto"
    min_gain: float = 0.005  # the relative fall in error that counts as an improvement
    pooled: bool = True  # whether the members stop and prune together, on the pooled folds
    sse: float | None = None
    mse: float | None = None
    time_budget: float | None = None  # seconds
    milestones: list[float] = field(default_factory=list)  # sums of squared errors at which the fit is drawn

    def __post_init__(self) -> None:
        check_count("stop.max_epochs", self.max_epochs, 1)
        check_count("stop.patience", self.patience, 1, words=["auto", None])
        check_number("stop.min_gain", self.min_gain, 0, 1, "[)")
        for key, goal in (("stop.sse", self.sse), ("stop.mse", self.mse)):
            if goal is not None:
                check_number(key, goal, 0, ends="[)")
        if self.time_budget is not None:
            check_number("stop.time_budget", self.time_budget, 0)
        for milestone in self.milestones:
            check_number("stop.milestones", milestone, 0)

    @property
    def has_goal(self) -> bool:
        """Whether there is an error goal in the target's units."""
        return self.sse is not None or self.mse is not None or bool(self.milestones)


@dataclass
class TrainerSettings:
    accelerator: str = "auto"
    devices: int = 1
    num_nodes: int = 1
    precision: Any = 32
    threads: Any = "auto"
    epochs_per_step: Any = "auto"

    def __post_init__(self) -> None:
        check_choice("trainer.accelerator", self.accelerator, ("auto", "cpu", "gpu"))
        check_count("trainer.devices", self.devices, 1, 1024)
        check_count("trainer.num_nodes", self.num_nodes, 1, 1024)
        check_choice("trainer.precision", str(self.precision), ("32", "64", "32-true", "64-true"))
        check_count("trainer.threads", self.threads, 1, 1024, words=["auto"])
        check_count("trainer.epochs_per_step", self.epochs_per_step, 1, words=["auto"])

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes

    def check_one_process(self) -> None:
        if self.processes > 1:
            raise InputError(
                "several_devices",
                "Several devices need the train command, which starts a process for each.",
                overrides=[{"trainer.devices": 1, "trainer.num_nodes": 1}],
            )

    @property
    def double(self) -> bool:
        return str(self.precision).startswith("64")


@dataclass
class FitSettings:
    model: ModelSettings = field(default_factory=ModelSettings)
    solver: SolverSettings = field(default_factory=SolverSettings)
    prune: PruneSettings = field(default_factory=PruneSettings)
    stop: StopSettings = field(default_factory=StopSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)


def from_parameters(parameters: Mapping[str, Any]) -> FitSettings:
    """Settings from the parameters of an estimator or a module, each named as the last part of its key."""
    keys = {key.rpartition(".")[2]: key for key in reversed(flattened(FitSettings()))}
    keys |= {"solver": "solver.name", "prune": "prune.name"}
    values = {keys[name]: value for name, value in parameters.items() if name in keys}
    return from_overrides(FitSettings, values | (parameters["overrides"] or {}))


def from_overrides[Settings: FitSettings](kind: type[Settings], overrides: Mapping[str, Any]) -> Settings:
    values = {f"{key}.name" if key in ("solver", "prune") else key: value for key, value in overrides.items()}

    def built(schema: Any, prefix: str) -> Any:
        given = {}
        for item in fields(schema):
            if is_dataclass(item.type):
                given[item.name] = built(item.type, f"{prefix}{item.name}.")
            elif prefix + item.name in values:
                value = values.pop(prefix + item.name)
                is_count = isinstance(value, float) and value.is_integer() and "float" not in str(item.type)
                given[item.name] = int(value) if is_count else value  # a count may be written as 5e7
        return schema(**given)

    settings: Settings = built(kind, "")
    for key in values:
        raise unknown_setting(key, flattened(settings))
    return settings
