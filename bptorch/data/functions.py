"""The small problems of the textbook experiments. Each has fixed training and test points."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.data.roles import ColumnRole, Reason, Role
from bptorch.model.targets import UNBOUNDED

# The targets of the MathWorks function-fitting example that the text follows, at x = -1, -0.9, ..., 1.
_RIPPLE = (
    -0.9602, -0.5770, -0.0729, 0.3771, 0.6405, 0.6600, 0.4609, 0.1336, -0.2013, -0.4344, -0.5000,
    -0.3930, -0.1647, 0.0988, 0.3072, 0.3960, 0.3449, 0.1816, -0.0312, -0.2189, -0.3201,
)  # fmt: skip


def _dataset(name: str, train: pd.DataFrame, other: pd.DataFrame | None = None) -> Dataset:
    """The last column is the target. The ``other`` rows are test rows, or unlabelled if they lack it."""
    cells = pd.concat([train, other], ignore_index=True).astype(float)
    cells.index += 1
    split = np.where(cells.iloc[:, -1].isna(), "unlabelled", "test")
    split[: len(train)] = "train"
    roles = [ColumnRole(column, Role.INPUT, Reason.MEASUREMENT) for column in cells.columns[:-1]]
    roles.append(ColumnRole(cells.columns[-1], Role.TARGET, Reason.LAST_COLUMN))
    unbounded = {cells.columns[-1]: UNBOUNDED}  # the textbook's networks stand as they are
    return Dataset(
        name,
        "regression",
        cells,
        cells.iloc[:, :-1],
        cells.iloc[:, -1:],
        split,
        roles=roles,
        bounds=unbounded,
    )


def _xor() -> Dataset:
    return _dataset("xor", pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "xor": [0, 1, 1, 0]}))


def _wave(name: str, function: Callable[[np.ndarray], np.ndarray]) -> Dataset:
    def points(count: int) -> pd.DataFrame:
        x = np.linspace(0, 2 * np.pi, count)
        return pd.DataFrame({"x": x, "y": function(x)})

    return _dataset(name, points(11), points(361))


def _sinc() -> Dataset:
    def grid(count: int) -> pd.DataFrame:
        x1, x2 = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-10, 10, count)] * 2))
        return pd.DataFrame({"x1": x1, "x2": x2, "y": np.sinc(x1 / np.pi) * np.sinc(x2 / np.pi)})

    return _dataset("sinc", grid(21), grid(201))


def _ripple() -> Dataset:
    train = pd.DataFrame({"x": np.arange(-10, 11) / 10, "y": _RIPPLE})
    return _dataset("ripple", train, pd.DataFrame({"x": np.arange(-40, 41) / 40}))


FUNCTIONS: dict[str, Callable[[], Dataset]] = {
    "xor": _xor,
    "sine": lambda: _wave("sine", np.sin),
    "abs_sine": lambda: _wave("abs_sine", lambda x: np.abs(np.sin(x))),
    "sinc": _sinc,
    "ripple": _ripple,
}
