"""From the user's settings to the full description of one ensemble. Every ``auto`` is resolved here."""

from dataclasses import dataclass, replace

import torch

from bptorch.ensembles.training_data import TrainingData, jitter_copies
from bptorch.messages import counted
from bptorch.settings import FitSettings, PruneSettings, StopSettings, or_plain
from bptorch.solvers.backprop.batching import small_batches
from bptorch.solvers.base import Solver
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.registry import batches_by_default, choose_solver, cpu_threads, solver_class

_RESIDUAL_SCALE = 0.5  # multiplies the starting weights of networks that fit another model's residuals


@dataclass(frozen=True)
class Choices:
    """Values that a part of a blend or a search candidate sets itself. None means the user's setting."""

    solver: str | None = None
    hidden: list[int] | None = None
    members: int | None = None
    init: str | None = None
    init_factor: float = 1.0  # multiplies ``model.init_scale``
    hyperparameters: Hyperparameters | None = None
    jitter: float | None = None
    validates: bool | None = None
    max_epochs: int | None = None  # ``stop.max_epochs`` is still the upper limit
    patience: int | None = None
    pruning: str | None = None
    seed_offset: int = 0


@dataclass(frozen=True)
class Recipe:
    """The full description of one ensemble. A field with the name of a setting has the same meaning."""

    sizes: list[int]  # of every layer, the inputs and the outputs included
    activation: str
    output: str
    members: int
    keeps_best: bool  # whether to keep only the member with the lowest training error
    init: str
    init_scale: float
    zero_output: bool  # whether the output layer starts at zero
    solver_name: str
    solver: type[Solver]  # the class of the solver's back end
    hyperparameters: Hyperparameters
    jitter: float
    immune_start: "Recipe | None"  # the ensemble that finds the starting weights
    validates: bool  # whether each member holds a fold out
    stop: StopSettings  # its ``patience`` is a number, or None for no early stopping
    patience: int  # set even without early stopping, because retraining after pruning needs it
    prune: PruneSettings
    device: torch.device
    dtype: torch.dtype
    threads: int
    epochs_per_step: int | None  # None for as many as take half a second
    seed: int

    def __str__(self) -> str:
        values = self.hyperparameters
        used = [
            f"{key} {value}" for key, value in vars(values).items() if f"solver.{key}" in self.solver.uses
        ]
        return (
            f"{counted(self.members, 'network')} {'-'.join(map(str, self.sizes))}, {self.activation}, "
            f"{self.output} output; {self.solver.__name__} on {self.device.type} ({', '.join(used)}); "
            f"at most {counted(self.stop.max_epochs, 'epoch')}, patience {self.stop.patience}; "
            f"prune {self.prune.name}"
        )


def resolve(data: TrainingData, settings: FitSettings, choices: Choices, features: int) -> Recipe:
    """The recipe for networks with ``features`` inputs. A job that exceeds a size limit raises an error."""
    model = settings.model
    stop = settings.stop
    trainer = settings.trainer
    name = choices.solver or ("bp" if settings.solver.name == "auto" else settings.solver.name)
    members = choices.members or model.members
    outputs = data.t.shape[1]
    hidden = choices.hidden or solver_class(settings, name).hidden_sizes(
        model, features, outputs, len(data.x)
    )
    sizes = [features, *hidden, outputs]
    jitter = settings.solver.jitter if choices.jitter is None else choices.jitter
    rows = len(data.x) * (jitter_copies(len(data.x)) if jitter else 1)
    hyperparameters = choices.hyperparameters or plain_hyperparameters(data, settings, name)
    solver, device = choose_solver(settings, name, hyperparameters, members, sizes, data.part.output, rows)
    solver.check_size(hyperparameters, members, sizes, rows)

    pruning = choices.pruning or ("both" if settings.prune.name == "auto" else settings.prune.name)
    validates = choices.validates
    if validates is None:
        wanted = stop.patience is not None or pruning != "none"
        validates = wanted and data.can_validate and not solver.needs_every_row(sizes, len(data.x))
    patience = stop.patience
    if patience in ("auto", None):  # a GPU's default batch size does not change the patience
        patience = choices.patience or solver.patience(Hyperparameters.of(settings.solver), rows)
    max_epochs = solver.max_epochs(
        hyperparameters, min(choices.max_epochs or stop.max_epochs, stop.max_epochs)
    )
    immune_start = None
    if settings.solver.start == "iga" and "solver.start" in solver.uses:
        immune = replace(choices, solver="iga", validates=validates, pruning="none")
        immune_start = resolve(data, settings, immune, features)
    return Recipe(
        sizes=sizes,
        activation=model.activation,
        output=data.part.output,
        members=members,
        keeps_best=model.combine == "best",
        init=choices.init or or_plain(model.init, "init"),
        init_scale=choices.init_factor * model.init_scale * (_RESIDUAL_SCALE if data.dataset.residual else 1),
        # Random output weights would distort a residual model's predictions outside the training range.
        zero_output=data.dataset.residual,
        solver_name=name,
        solver=solver,
        hyperparameters=hyperparameters,
        jitter=jitter,
        immune_start=immune_start,
        validates=validates,
        stop=replace(
            stop, max_epochs=int(max_epochs), patience=stop.patience and int(patience), time_budget=None
        ),
        patience=int(patience),
        prune=replace(settings.prune, name=pruning),
        device=device,
        dtype=torch.float64 if trainer.double or solver.double else torch.float32,
        threads=cpu_threads(settings) if device.type == "cpu" else 1,
        epochs_per_step=None if trainer.epochs_per_step == "auto" else trainer.epochs_per_step,
        seed=settings.seed + (choices.seed_offset << 32),
    )


def plain_hyperparameters(data: TrainingData, settings: FitSettings, solver: str) -> Hyperparameters:
    if not batches_by_default(settings, solver):
        return Hyperparameters.of(settings.solver)
    batches = small_batches(settings.solver, len(data.x), settings.model.activation)
    return Hyperparameters.of(settings.solver, **batches)
