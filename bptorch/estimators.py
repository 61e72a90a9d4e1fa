"""scikit-learn's interface to the same fit that the command runs."""

import warnings
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bptorch.data.dataset import Dataset
from bptorch.data.labels import respelt, spelling_notes, spellings_of
from bptorch.data.settings import NO_GROUP, RELATED_GROUPS, DataSettings
from bptorch.ensembles.context import Context
from bptorch.errors import InputError
from bptorch.fitting.fit import fit
from bptorch.loading.arrays import prepared
from bptorch.loading.dataset import as_typed
from bptorch.loading.warm_start import for_warm_start, saved_start
from bptorch.messages import Message
from bptorch.model.targets import Task
from bptorch.model.uncertainty import LEVEL
from bptorch.settings import (
    FitSettings,
    ModelSettings,
    PruneSettings,
    SolverSettings,
    StopSettings,
    TrainerSettings,
    check_choice,
    from_parameters,
)
from bptorch.tables.limits import CATEGORIES
from bptorch.training.trainer import Plugins, TrainerLoop

_DATA_KEYS = ("data.group", "data.missing", "data.bounds")
_ESTIMATOR_DOC = """{summary}

The parameters have the meanings and defaults of the command's overrides of the same names. Inputs need no
scaling. A data frame may have text columns and empty cells. A value given below for "auto" is that of a plain
network; the parts of a blend choose their own.

Args:
    hidden: The hidden layers' sizes, such as ``[16, 12]``, or a rule: "sqrt", "kolmogorov" or "search".
        "auto" stacks several kinds of ensemble into a blend.
    activation: The hidden layers' function: "tanh" or "sigmoid".
    output: "linear", "sigmoid", "tanh" or "softmax". "auto" is linear for numbers and softmax for classes.
    init: The rule for the starting weights: "glorot", "normalised", "nguyen_widrow", "uniform",
        "half_uniform", "gaussian" or "spread". "auto" is "glorot".
    members: The number of networks in an ensemble. Each validates on one fold of the training rows.
    solver: "bp" (back-propagation), "lm" (Levenberg-Marquardt), "direct" (fixed hidden nodes and a linear
        solve), "iga" (an immune genetic algorithm), or "auto" (a blend that uses several solvers).
    rate: The starting learning rate, above 0 and at most 1. "auto" is 0.01.
    momentum: At least 0 and below 1. "auto" is 0.5.
    adapt: The rule that adapts the rate after each epoch: "guarded", "printed", "multiplicative" or "off".
    adapt_step: The step size of the "guarded" and "printed" rules.
    tolerance: "guarded" and "multiplicative" undo an epoch that multiplies the error by more than this.
    batch_size: Rows in one update, or "full". "auto" is 1, or about 16 on a GPU.
    shuffle: Whether each epoch takes the rows in a new order.
    backend: The implementation of "bp": "auto", "compiled", "matrix", "torch" or "fused".
    prune: The rule that removes hidden nodes: "redundant", "dead_zone", "stepwise", "both" (the last two)
        or "none". "auto" is "redundant" in a blend, and otherwise "both".
    select_inputs: Whether to drop collinear inputs, by their variance inflation factors and validation error.
    max_epochs: The most epochs for each member, including retraining after pruning.
    patience: Epochs without a gain in validation error before a member stops. None turns early stopping off.
        "auto" depends on the solver and the number of rows.
    sse: A member stops when its sum of squared training errors, in the target's units, falls to this.
    mse: The same goal for the mean squared error.
    time_budget: Seconds for the fit, including compiling. With it, the seed no longer fixes the result.
    accelerator: "auto", "cpu" or "gpu".
    precision: 32 or 64 bits. "lm" and "direct" always use 64.
    threads: The number of CPU threads, or "auto".
    warm_start: Whether a further ``fit`` continues from ``model_``. Give it the earlier rows with the new.
    callbacks: A Lightning callback, or a list of them. They are reset for each stage of the fit.
    logger: A Lightning logger, or a list of them.
    overrides: Any other setting by its key, such as ``{{"prune.width": 0.05}}``. Of the ``data.*`` settings,
        there are ``data.missing``, ``data.bounds``, and ``data.group`` as "none" or "related".
    random_state: Fixes the folds, the starting weights and the order of the rows. An integer is the seed.
        With None or a ``RandomState``, each fit draws a new seed.
{parameters}
Attributes:
    model_: The fitted model, of the kind that ``bptorch.load`` returns. It needs no torch.
    record_: How training went: each member's epochs and stop reason, the curves, the pruned nodes, the
        out-of-fold predictions and the notes.
    n_iter_: The epochs of the model's member that trained longest.
    n_features_in_: The number of columns of ``X`` in ``fit``.
    feature_names_in_: Their names. It is set only if ``X`` was a data frame whose column names are strings.
{attributes}"""


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []


def _respelt(inputs: pd.DataFrame, targets: pd.DataFrame) -> tuple[pd.DataFrame, list[Message]]:
    """The inputs with one spelling for each category, and notes on the spellings that were merged."""
    inputs = inputs.copy(deep=False)
    notes = []
    for name, cells in inputs.select_dtypes(exclude=["number", "bool"]).items():
        spellings = spellings_of(cells, targets, "auto")
        inputs[name] = pd.Series(respelt(cells, spellings), inputs.index, object)
        notes += spelling_notes(str(name), spellings)
    return inputs, notes


@dataclass(eq=False, repr=False)
class _BPEstimator(BaseEstimator):
    """The parameters and the fit that both estimators share. ``_ESTIMATOR_DOC`` describes them."""

    hidden: Any = ModelSettings.hidden
    _: KW_ONLY
    activation: str = ModelSettings.activation
    output: str = ModelSettings.output
    init: str = ModelSettings.init
    members: int = ModelSettings.members
    solver: str = SolverSettings.name
    rate: float | str = SolverSettings.rate
    momentum: float | str = SolverSettings.momentum
    adapt: str = SolverSettings.adapt
    adapt_step: float = SolverSettings.adapt_step
    tolerance: float = SolverSettings.tolerance
    batch_size: int | str = SolverSettings.batch_size
    shuffle: bool = SolverSettings.shuffle
    backend: str = SolverSettings.backend
    prune: str = PruneSettings.name
    select_inputs: bool = False
    max_epochs: int = StopSettings.max_epochs
    patience: int | str | None = StopSettings.patience
    sse: float | None = StopSettings.sse
    mse: float | None = StopSettings.mse
    time_budget: float | None = StopSettings.time_budget
    accelerator: str = TrainerSettings.accelerator
    precision: int | str = TrainerSettings.precision
    threads: int | str = TrainerSettings.threads
    warm_start: bool = False
    callbacks: Any = None
    logger: Any = None
    overrides: dict[str, Any] | None = None
    random_state: Any = FitSettings.seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file that ``load`` and the predict and export commands take.

        Args:
            path: The file, such as "model.safetensors". An existing file is replaced.
        """
        check_is_fitted(self)
        self.model_.save(path)

    def _settings(self) -> FitSettings:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        overrides = {key: value for key, value in (self.overrides or {}).items() if key not in _DATA_KEYS}
        settings = from_parameters(self.get_params(deep=False) | {"seed": int(seed), "overrides": overrides})
        settings.trainer.check_one_process()
        return settings

    def _data_settings(self, inputs: pd.DataFrame) -> DataSettings:
        given = {key[5:]: value for key, value in (self.overrides or {}).items() if key in _DATA_KEYS}
        settings = DataSettings(**as_typed(inputs, given)[0])
        if settings.group is not None:
            check_choice("data.group", settings.group_word, (NO_GROUP, RELATED_GROUPS))
        return settings

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        mixed = isinstance(X, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, X.dtypes))
        checked = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=mixed,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(1, self.n_features_in_ + 1)])
        frame = (checked.infer_objects() if mixed else pd.DataFrame(checked, copy=False)).set_axis(
            names, axis=1
        )
        for name, column in frame.select_dtypes(exclude=["number", "bool"]).items() if reset else ():
            if pd.api.types.infer_dtype(column).startswith(("date", "time", "period")):
                raise InputError(
                    "date_column",
                    "Column '{name}' holds dates or times. Turn it into numbers, or leave it out.",
                    name=name,
                )
            CATEGORIES.check(column.nunique(), f"Column '{name}'")
        return frame

    def _fit(self, X: Any, y: Any, task: Task, sample_weight: Any, groups: Any) -> Self:
        settings = self._settings()
        start = getattr(self, "model_", None) if self.warm_start else None
        inputs = self._frame(X, reset=not start)
        start = start or saved_start(settings.solver)
        if start:
            inputs = start.columns(inputs if hasattr(self, "feature_names_in_") else inputs.to_numpy())
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        values = self._targets(y)
        values = values.reshape(len(values), -1)
        check_consistent_length(inputs, values)
        names = ["y"] if values.shape[1] == 1 else [f"y{i}" for i in range(1, values.shape[1] + 1)]
        if isinstance(y, pd.DataFrame) or getattr(y, "name", None) is not None:
            names = [str(name) for name in pd.DataFrame(y).columns]
        plugins = Plugins(_listed(self.callbacks), _listed(self.logger))
        targets = pd.DataFrame(values, columns=names).set_axis(inputs.index)
        inputs, notes = _respelt(inputs, targets)
        dataset = replace(
            Dataset.of(inputs, targets, task),
            weights=self._weights(sample_weight, values),
            balanced=getattr(self, "class_weight", None) == "balanced",
        )
        check_consistent_length(inputs, groups)
        labels = None if groups is None else pd.DataFrame(groups)
        dataset = prepared(dataset, labels, self._data_settings(inputs), settings.model.guard)
        notes += dataset.notes
        dataset = for_warm_start(dataset, start) if start else dataset
        context = Context(TrainerLoop(plugins, dataset, settings))
        record = fit(dataset, settings, context, select=self.select_inputs, start=start)
        self.record_ = replace(record, notes=notes + record.notes + plugins.notes(record))
        for note in self.record_.notes:
            if note.warning:
                warnings.warn(note, stacklevel=3)
        self.model_ = self.record_.model
        self.n_iter_ = self.record_.last.epochs
        if start and start.targets.classes:
            self.classes_ = np.array(start.targets.classes)
        return self

    def _targets(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _weights(self, given: Any, y: np.ndarray) -> np.ndarray | None:
        if given is None:
            return None
        weights = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
        if weights.shape != (len(y),) or (weights < 0).any():
            raise InputError(
                "bad_sample_weight",
                "sample_weight needs a number of 0 or more for each of the {y_count} rows.",
                y_count=len(y),
            )
        return weights

    def _inputs(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._frame(X, reset=False)


class BPRegressor(RegressorMixin, _BPEstimator):
    __doc__ = _ESTIMATOR_DOC.format(
        summary="Back-propagation networks for one target or several.", parameters="", attributes=""
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on these rows, and return the estimator.

        Args:
            X: The inputs, (rows, inputs): an array, or a data frame, which may have text columns.
                Missing values are allowed.
            y: The targets, (rows,) or (rows, targets). With several targets, some may be NaN in a row.
            sample_weight: A weight of 0 or more for each row.
            groups: A label for each row. Rows with the same label stay in the same validation fold.
                By default, related rows are found as the train command finds them.
        """
        return self._fit(X, y, "regression", sample_weight, groups)

    def predict(self, X: Any) -> np.ndarray:
        """The predicted values: (rows,) for one target, and (rows, targets) for several.

        Args:
            X: The inputs, (rows, inputs): an array or a data frame, with the same columns as in ``fit``.
        """
        inputs = self._inputs(X)
        return self.model_.predict(inputs)

    def predict_interval(self, X: Any, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, each shaped as the result of ``predict``.

        The method is conformal prediction, calibrated on the out-of-fold errors of the training rows.

        Args:
            X: The inputs, (rows, inputs): an array or a data frame, with the same columns as in ``fit``.
            level: The fraction of true values that the intervals should cover, between 0 and 1.
        """
        inputs = self._inputs(X)
        return self.model_.predict_interval(inputs, level)

    def _targets(self, y: Any) -> np.ndarray:
        values = check_array(y, ensure_2d=False, dtype=float, input_name="y", ensure_all_finite="allow-nan")
        several = values.ndim > 1 and values.shape[1] > 1
        if np.isnan(values).all(axis=0).any() if several else np.isnan(values).any():
            raise InputError(
                "target_has_gaps",
                "Input y contains NaN. A target may have gaps only beside others, and needs some values.",
            )
        return values


@dataclass(eq=False, repr=False)
class BPClassifier(ClassifierMixin, _BPEstimator):
    __doc__ = _ESTIMATOR_DOC.format(
        summary="Back-propagation networks for classes.",
        parameters='    class_weight: "balanced" (all classes count equally), or a dictionary by class.\n',
        attributes="    classes_: The class labels, in the order of the columns of ``predict_proba``.\n",
    )

    class_weight: str | dict[Any, float] | None = field(default=None, kw_only=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on these rows, and return the estimator.

        Args:
            X: The inputs, (rows, inputs): an array, or a data frame, which may have text columns.
                Missing values are allowed.
            y: The class labels, (rows,). There must be at least two classes.
            sample_weight: A weight of 0 or more for each row. It is multiplied by any ``class_weight``.
            groups: A label for each row. Rows with the same label stay in the same validation fold.
                By default, related rows are found as the train command finds them.
        """
        return self._fit(X, y, "classification", sample_weight, groups)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, (rows,).

        Args:
            X: The inputs, (rows, inputs): an array or a data frame, with the same columns as in ``fit``.
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, (rows, classes), in the order of ``classes_``.

        Args:
            X: The inputs, (rows, inputs): an array or a data frame, with the same columns as in ``fit``.
        """
        inputs = self._inputs(X)
        return self.model_.predict_proba(inputs)

    def _targets(self, y: Any) -> np.ndarray:
        labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise InputError("one_class", "y has only one class, so there is nothing to tell apart.")
        return labels

    def _weights(self, given: Any, y: np.ndarray) -> np.ndarray | None:
        weights = super()._weights(given, y)
        if self.class_weight in (None, "balanced"):
            return weights
        if not isinstance(self.class_weight, dict):
            raise InputError(
                "bad_class_weight",
                "class_weight takes None, 'balanced', or a dictionary of each class's weight.",
            )
        return super()._weights(
            compute_sample_weight(self.class_weight, y[:, 0]) * (1 if weights is None else weights), y
        )
