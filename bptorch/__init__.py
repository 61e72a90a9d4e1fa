"""Back-propagation networks for tables of measurements."""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bptorch.estimators import BPClassifier, BPRegressor
    from bptorch.inference.model import load
    from bptorch.nn.manual_sgd import ManualSGD
    from bptorch.nn.mlp import MLP
    from bptorch.run.interface import train
    from bptorch.training.callbacks.pruning import Pruning
    from bptorch.training.datamodule import TableData
    from bptorch.training.event_file import TensorBoardLogger
    from bptorch.training.module import BPModule

# Imported on first use, so that predicting does not wait seconds for torch and Lightning.
_MODULES = {
    "BPClassifier": "estimators",
    "BPModule": "training.module",
    "BPRegressor": "estimators",
    "load": "inference.model",
    "MLP": "nn.mlp",
    "ManualSGD": "nn.manual_sgd",
    "Pruning": "training.callbacks.pruning",
    "TableData": "training.datamodule",
    "TensorBoardLogger": "training.event_file",
    "train": "run.interface",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bptorch' has no attribute {name!r}")
    return getattr(import_module(f"bptorch.{_MODULES[name]}"), name)
