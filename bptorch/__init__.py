"""Back-propagation networks for tables of measurements."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bptorch.estimators import BPClassifier, BPRegressor
    from bptorch.model.file import load
    from bptorch.network import MLP
    from bptorch.solvers.manual_sgd import ManualSGD

__all__ = ["MLP", "BPClassifier", "BPRegressor", "ManualSGD", "load"]

# Imported on first use, so that predicting does not wait seconds for torch and Lightning.
_HOMES = {
    "BPClassifier": "estimators",
    "BPRegressor": "estimators",
    "load": "model.file",
    "MLP": "network",
    "ManualSGD": "solvers.manual_sgd",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bptorch' has no attribute {name!r}")
    return getattr(import_module(f"bptorch.{_HOMES[name]}"), name)
