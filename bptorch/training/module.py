"""The LightningModule, which trains an ensemble in any Trainer."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bptorch.blend.assembly import assemble_one
from bptorch.blend.candidates import Candidate
from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import Ensemble, cloned, copy_state
from bptorch.ensembles.recipe import Choices
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import InputError
from bptorch.evaluation.scores import regression_scores
from bptorch.fitting.forecast import ForecastResiduals
from bptorch.inference.model import Model, load
from bptorch.messages import Message
from bptorch.nn.mlp import MLP
from bptorch.settings import (
    FitSettings,
    ModelSettings,
    SolverSettings,
    StopSettings,
    check_count,
    flattened,
    from_parameters,
)
from bptorch.solvers.registry import unused_settings
from bptorch.training.datamodule import Rows, TableData

CHECKPOINT_VERSION = 1
# Settings that belong to the Trainer or to a callback here, and what to use instead.
_ELSEWHERE = {
    "prune.": "the Pruning callback",
    "stop.time_budget": "Trainer(max_time=...)",
    "trainer.accelerator": "Trainer(accelerator=...)",
    "trainer.devices": "the train command",
    "trainer.num_nodes": "the train command",
    "stop.milestones": "the train command",
    "solver.start": "the train command or an estimator",
}
# The settings that a checkpoint's weights and folds depend on.
_FIXED = ("model.", "seed", "solver.name", "solver.jitter")


class BPModule(LightningModule):
    """Back-propagation networks for a ``TableData``, which gives them their inputs and outputs.

    The arguments mean what the command's overrides of the same names do, with the same defaults.

    Args:
        hidden: The hidden layers' sizes, or a rule: "auto", "sqrt" or "kolmogorov".
            A module is one ensemble, so "auto" is the plain network of ``model.blend=false``.
        activation: The hidden layers' function: "tanh" or "sigmoid".
        output: "linear", "sigmoid", "tanh" or "softmax". "auto" is linear for numbers, softmax for classes.
        init: The rule for the starting weights, as in ``BPRegressor``. "auto" is "glorot".
        members: The number of networks. Each validates on one fold of the training rows.
        solver: "bp", which is ``ManualSGD``; or "lm", "direct" or "iga".
        rate: The starting learning rate, above 0 and at most 1. "auto" is 0.01.
        momentum: At least 0 and below 1. "auto" is 0.5.
        adapt: The rule that adapts the rate after each epoch: "guarded", "printed", "multiplicative", "off".
        adapt_step: The step size of the "guarded" and "printed" rules.
        tolerance: "guarded" and "multiplicative" undo an epoch that multiplies the error by more than this.
        batch_size: Rows in one update, or "full". "auto" is 1, or about 16 on a GPU.
        shuffle: Whether each epoch takes the rows in a new order.
        backend: The implementation of "bp": "auto", "compiled", "matrix", "torch" or "fused".
        patience: Epochs without a gain before a member stops, or None. The Trainer stops when all have.
        sse: A member stops when its sum of squared training errors, in the target's units, falls to this.
        mse: The same goal for the mean squared error.
        seed: Fixes the folds, the starting weights and the order of the rows.
        epochs_per_step: Passes over the rows in one step, which is also one Lightning epoch.
            "auto" takes as many as fit into half a second.
        overrides: Any other setting by its key, such as ``{"solver.average": 0}``.

    It logs ``train_loss``, ``val_loss`` and ``hidden_nodes``, as means over the members. ``val_loss`` is
    that of the weights that ``to_model`` would give.
    """

    def __init__(
        self,
        hidden: str | Sequence[int] = ModelSettings.hidden,
        *,
        activation: str = ModelSettings.activation,
        output: str = ModelSettings.output,
        init: str = ModelSettings.init,
        members: int = ModelSettings.members,
        solver: str = SolverSettings.name,
        rate: float | str = SolverSettings.rate,
        momentum: float | str = SolverSettings.momentum,
        adapt: str = SolverSettings.adapt,
        adapt_step: float = SolverSettings.adapt_step,
        tolerance: float = SolverSettings.tolerance,
        batch_size: int | str = SolverSettings.batch_size,
        shuffle: bool = SolverSettings.shuffle,
        backend: str = SolverSettings.backend,
        patience: int | str | None = StopSettings.patience,
        sse: float | None = StopSettings.sse,
        mse: float | None = StopSettings.mse,
        seed: int = FitSettings.seed,
        epochs_per_step: int | str = 1,
        overrides: dict[str, Any] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.automatic_optimization = False
        # Plain values, because a checkpoint with NumPy's or OmegaConf's types cannot be loaded safely.
        self.hparams.update(json.loads(json.dumps(given, default=_plain)))
        self.settings = from_parameters(self.hparams)
        check_count("epochs_per_step", epochs_per_step, 1, words=["auto"])
        for key in overrides or ():
            for start in filter(key.startswith, _ELSEWHERE):
                replacement = _ELSEWHERE[start]
                raise InputError(
                    "setting_not_for_module",
                    "BPModule does not take {key}. Use {replacement}.",
                    key=key,
                    replacement=replacement,
                )
        if (
            self.settings.solver.name == "auto"
            or self.settings.model.hidden == "search"
            or self.settings.model.combine == "distil"
        ):
            raise InputError(
                "module_is_one_ensemble",
                "A BPModule is one ensemble. To search or distil, use an estimator or the train command.",
            )
        self.network: MLP | None = None  # made when the table is known
        self.ensemble: Ensemble | None = None
        self._dataset: Dataset | None = None  # the dataset that the ensemble trains on
        self.prefix = ""  # added to the metrics' names for the loggers
        self.silent = False  # logging costs a millisecond a step, so it is skipped where nothing listens
        self._saved: dict[str, Any] | None = None  # from a checkpoint, until training resumes

    @classmethod
    def of(
        cls, ensemble: Ensemble, dataset: Dataset, settings: FitSettings, epochs_per_step: int | str
    ) -> Self:
        """A module for an ensemble that a fit has built from this dataset and these settings."""
        recipe = ensemble.recipe
        values = (
            flattened(settings)
            | flattened(recipe.hyperparameters, "solver.")
            | flattened(recipe.stop, "stop.")
        )
        values |= {
            "model.hidden": recipe.sizes[1:-1],
            "model.members": recipe.members,
            "model.combine": "best" if recipe.keeps_best else "average",
            "solver.name": recipe.solver_name,
            "solver.jitter": recipe.jitter,
            "seed": recipe.seed,
        }
        keys = [key for key in flattened(FitSettings()) if not key.startswith(tuple(_ELSEWHERE))]
        module = cls(epochs_per_step=epochs_per_step, overrides={key: values[key] for key in keys})
        module.ensemble = ensemble
        module.network = ensemble.network
        module._dataset = dataset
        return module

    def to_model(self) -> Model:
        """The current networks, as the kind of model that ``load`` returns. That model needs no torch."""
        if self.ensemble is not None:
            record = assemble_one(self.ensemble, self.settings)
            forecast = self._forecast
            return (forecast.finish(record) if forecast else record).model
        if self._saved is None:
            raise InputError(
                "module_untrained",
                "This BPModule has not been trained. Call trainer.fit(module, TableData(...)).",
            )
        return load(self._saved["model"].numpy(force=True).tobytes())

    def forward(self, data: Any) -> Tensor:
        """Target values or class probabilities, (rows, outputs).

        Args:
            data: Unscaled rows, as a tensor or in any form that ``Model.predict`` takes.
        """
        model = self.to_model()
        rows = data.numpy(force=True) if isinstance(data, Tensor) else data
        return torch.from_numpy(model.values(model.columns(rows)))

    def setup(self, stage: str) -> None:
        if self.trainer.precision not in ("32-true", "64-true"):
            raise InputError(
                "unsupported_precision",
                "BPModule takes a precision of 32 or 64, not {precision}.",
                precision=self.trainer.precision,
            )
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        # Either the data or the module can turn the guard off.
        if isinstance(data, TableData) and not (data.guard and self.settings.model.guard):
            data.guard = self.settings.model.guard = False
        if stage == "fit" or (stage == "validate" and self.network is None):
            if not isinstance(data, TableData):
                raise InputError(
                    "no_table_data", "BPModule needs a TableData: trainer.fit(module, TableData(...))."
                )
            self._build(data.dataset)

    def configure_optimizers(self) -> Any:
        """The solver's optimiser. A subclass may return it together with a scheduler."""
        return self._ensemble.solver.optimiser

    def on_train_start(self) -> None:
        if self.trainer.optimizers != [self._ensemble.solver.optimiser]:
            raise InputError(
                "foreign_optimiser",
                "BPModule trains only with the optimiser of its own configure_optimizers.",
            )
        self._return_to_device()

    def teardown(self, stage: str) -> None:
        self._return_to_device()

    def training_step(self, batch: Rows, index: int) -> None:
        ensemble = self._ensemble
        epochs = self.hparams["epochs_per_step"]
        step: Any = self.optimizers().step  # type: ignore[union-attr]
        if not ensemble.idle:
            ensemble.train(step, None if epochs == "auto" else epochs)
        if self.silent:
            return
        latest = ensemble.recorder.latest()[ensemble.healthy or slice(None), 0]
        self._log({"train_loss": latest.mean(), "hidden_nodes": ensemble.nodes.mean()})

    def on_train_batch_end(self, *_: Any) -> None:
        """Lightning calls this after the callbacks, which may have restarted stopped members."""
        self.trainer.should_stop |= self._ensemble.idle

    def on_train_epoch_end(self) -> None:
        due = (
            config
            for config in self.trainer.lr_scheduler_configs
            if (self.current_epoch + 1) % config.frequency == 0
        )
        for scheduler in (config.scheduler for config in due):
            if isinstance(scheduler, ReduceLROnPlateau):
                metrics = self.trainer.callback_metrics
                scheduler.step(metrics.get("val_loss", metrics["train_loss"]))
            else:
                scheduler.step()

    def validation_step(self, batch: Rows, index: int) -> None:
        if not self._trains_on(batch.data.dataset):  # no member has trained on any of these rows
            self._log({"val_loss": self._scores(batch)["loss"]})
        elif (loss := self._saved["val_loss"] if self._saved else self._validation_loss()) is not None:
            self._log({"val_loss": loss})

    def test_step(self, batch: Rows, index: int) -> None:
        self._log({f"test_{name}": score for name, score in self._scores(batch).items() if score is not None})

    def predict_step(self, batch: Any, *_: Any) -> Tensor:
        """As ``forward``, for a ``TableData``'s rows or for a DataLoader's batch of raw inputs."""
        if isinstance(batch, Rows):
            return self(batch.data.unlabelled(self.to_model()))
        return self(batch[0] if isinstance(batch, list | tuple) else batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.ensemble is None:
            checkpoint["bptorch"] = self._saved
            return
        checkpoint["bptorch"] = {
            "format_version": CHECKPOINT_VERSION,
            "data": self._trained_on.fingerprint,
            "settings": json.loads(json.dumps(flattened(self.settings), default=_plain)),
            "sizes": list(self.ensemble.network.sizes),
            "validates": self.ensemble.objective.validates,
            "val_loss": self._validation_loss(),
            "state": cloned(self.ensemble.state()),
            "model": torch.frombuffer(bytearray(self.to_model().to_bytes()), dtype=torch.uint8),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not (saved := checkpoint.get("bptorch")) or saved["format_version"] > CHECKPOINT_VERSION:
            raise InputError(
                "foreign_checkpoint",
                "This is not a checkpoint of a trained BPModule, or it needs a newer bptorch.",
            )
        given = flattened(self.settings)
        stored = saved["settings"]
        if fixed := {
            key: stored[key] for key in given if key.startswith(_FIXED) and given[key] != stored[key]
        }:
            warnings.warn(
                Message(
                    "checkpoint_settings_hold",
                    "A trained network cannot change, so the checkpoint's settings hold: {fixed}.",
                    fixed=fixed,
                ),
                stacklevel=1,
            )
            self.settings = from_parameters({"overrides": given | fixed})
        if given["solver.rate"] != stored["solver.rate"]:
            saved = saved | {
                "state": {key: tensor for key, tensor in saved["state"].items() if not key.endswith("rate")}
            }
        resumed = self._dataset if self.ensemble and self.trainer.state.fn == "fit" else None
        self._saved = saved
        self.ensemble = None
        if resumed:
            self._build(resumed)
            return
        model = self.to_model()
        mask = saved["state"]["network.mask"]
        self.network = MLP(
            saved["sizes"], model.activation, model.output, members=len(mask), dtype=mask.dtype
        )

    def load_state_dict(self, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        """Load weights. If they differ, they become the kept weights, and training continues from them."""
        if self.network is None:
            raise InputError(
                "module_has_no_networks",
                "A new BPModule has no networks to load into. Use BPModule.load_from_checkpoint.",
            )
        before = self.network.flatten()
        result = super().load_state_dict(state_dict, *arguments, **options)
        if self.ensemble is not None and not torch.equal(before, self.network.flatten()):
            self.ensemble.continue_from(
                torch.ones_like(self.ensemble.progress.running), self.network.flatten()
            )
        return result

    @property
    def _ensemble(self) -> Ensemble:
        assert self.ensemble is not None
        return self.ensemble

    @property
    def _trained_on(self) -> Dataset:
        assert self._dataset is not None
        return self._dataset

    @cached_property
    def _forecast(self) -> ForecastResiduals | None:
        return ForecastResiduals(self._trained_on, self.settings) if self._trained_on.series else None

    def _trains_on(self, dataset: Dataset) -> bool:
        """Whether these are the rows that the networks were built for."""
        if self._saved:
            return bool(self._saved["data"] == dataset.fingerprint)
        return self._trained_on is dataset or self._trained_on.fingerprint == dataset.fingerprint

    def _build(self, dataset: Dataset) -> None:
        if self.network is not None and not self._trains_on(dataset):
            raise InputError(
                "other_rows",
                "These networks were trained on other rows, so training cannot continue. "
                "Make a new BPModule.",
            )
        if self.ensemble is not None:
            return
        trainer = self.settings.trainer
        saved = self._saved
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        precision = 64 if self.trainer.precision == "64-true" else trainer.precision
        settings = replace(
            self.settings,
            trainer=replace(trainer, accelerator="gpu" if on_gpu else "cpu", precision=precision),
        )
        for logger in self.loggers:
            logger.log_hyperparams(dict(self.hparams))
        for note in unused_settings(settings):
            warnings.warn(note, stacklevel=1)
        self._dataset = dataset
        if self._forecast:
            dataset = self._forecast.dataset
            settings = replace(settings, model=self._forecast.settings.model)
        data = TrainingData.of(dataset, settings)
        choices = Choices(validates=saved["validates"] if saved else None)
        ensemble = Candidate.of(data, settings, choices=choices).ensemble(data)
        if self.trainer.strategy.root_device.type == "mps" and ensemble.network.mask.dtype == torch.float64:
            raise InputError(
                "no_float64",
                'This solver needs float64, which Apple\'s GPU lacks. Use Trainer(accelerator="cpu").',
            )
        if saved:
            copy_state(saved["state"], ensemble.state())
        self.ensemble = ensemble
        self.network = ensemble.network
        self._saved = None

    def _return_to_device(self) -> None:
        """Lightning moves the weights to the CPU after each call, or to Apple's GPU, which we do not use."""
        if self.ensemble is not None:
            self.ensemble.network.to(self.ensemble.recipe.device)
            for state in self.ensemble.solver.optimiser.state.values():
                state.update({key: tensor.to(self.ensemble.recipe.device) for key, tensor in state.items()})

    def _validation_loss(self) -> float | None:
        ensemble = self._ensemble
        if not ensemble.objective.validates:
            return None
        errors = ensemble.progress.kept_error
        if not ensemble.progress.epochs.any():
            self._return_to_device()
            errors = ensemble.objective.validation_error(ensemble.network, ensemble.progress.kept)
        return float(errors[ensemble.healthy].mean())

    def _scores(self, batch: Rows) -> dict[str, float | None]:
        model = self.to_model().at_horizon
        inputs, targets = batch.data.labelled(model, trained_on=self._trains_on(batch.data.dataset))
        values = model.values(inputs)
        actual = model.targets.values(targets)
        if model.task == "classification":
            correct = actual[np.arange(len(actual)), values.argmax(axis=1)]
            return {
                "loss": -np.log((values * actual).sum(axis=1).clip(1e-12)).mean(),
                "accuracy": correct.mean(),
            }
        scores = regression_scores(actual, values, model.targets.names)
        loss = 0.5 * np.nansum(np.square((values - actual) / model.targets.scale)) / len(actual)  # eq. 4
        return {"loss": loss, **{name: scores[name] for name in ("rmse", "mae", "r2")}}

    def _log(self, metrics: dict[str, Any]) -> None:
        options: dict[str, Any] = {"on_step": False, "on_epoch": True, "batch_size": 1}
        for name, value in metrics.items():
            self.log(
                name,
                float(value),
                prog_bar=name.endswith("_loss"),
                logger=False if self.prefix else None,
                **options,
            )
            if self.prefix:
                self.log(self.prefix + name, float(value), **options)
        if self.hparams["epochs_per_step"] != 1 and self.trainer.state.fn == "fit":
            self.log("step", float(self._ensemble.elapsed), **options)  # curves then show passes, not steps


def _plain(value: Any) -> Any:
    """Convert NumPy's numbers and arrays, and OmegaConf's lists and dictionaries, to plain Python types."""
    return (
        value.tolist() if hasattr(value, "tolist") else dict(value) if hasattr(value, "keys") else list(value)
    )
