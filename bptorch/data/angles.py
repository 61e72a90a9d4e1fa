"""Finding a target that wraps round, as a direction does. Between 359° and 1°, a model would predict 180°."""

import math
import re

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.names import fold
from bptorch.sampling import sample
from bptorch.tables.units import named_unit

_DIRECTION_NAME = re.compile(
    r"wind[ _]?(?:dir|richtung)|azimut|风向|方位|(?:dir|bearing|heading|hue|phase).*(?:deg|°|度)"
)
_RADIANS_NAME = re.compile(r"(?<![a-z])rad(?:ians?)?(?![a-z/])")
_COVERED = 0.85  # the least fraction of the circle from the lowest value to the highest
_NEAR = 1 / 8  # of the circle
_NEIGHBOURS = 3
_FEWEST_CROSSINGS = 4
_MOST_ROWS = 1_000


def check_not_circular(inputs: pd.DataFrame, targets: pd.DataFrame) -> None:
    """Raise an error if a target does. Both frames hold only training rows."""
    for name, column in targets.items():
        period = 2 * math.pi if _RADIANS_NAME.search(fold(name)) else 360
        turns = column.to_numpy(float) / period
        low, high = np.nanmin(turns), np.nanmax(turns)
        fits = (low >= 0 and high <= 1) or (low >= -0.5 and high <= 0.5)
        if not fits or high - low < _COVERED or named_unit(str(name)):
            continue
        if _DIRECTION_NAME.search(fold(name)) or _crosses(inputs, turns):
            raise InputError(
                "target_wraps_round",
                "The target '{name}' wraps round, as a direction does: {low:.4g} and {high:.4g} are "
                "neighbours, and a model would predict the values between them. Add columns with its sine "
                "and cosine, predict those, and drop the angle. If it is no angle, add data.task=regression.",
                name=name,
                low=low * period,
                high=high * period,
                overrides=[{"data.task": "regression"}],
            )


def _crosses(inputs: pd.DataFrame, turns: np.ndarray) -> bool:
    """Whether most large jumps between nearest neighbours are small steps across the ends of the circle.

    Among unrelated values, only a sixteenth of such jumps are.
    """
    from scipy.spatial.distance import cdist  # slow to import

    rows = sample(np.flatnonzero(~np.isnan(turns)), _MOST_ROWS)
    x = pd.get_dummies(inputs.iloc[rows], dtype=float)
    x = ((x - x.mean()) / x.std()).fillna(0)
    distances = cdist(x, x)
    np.fill_diagonal(distances, np.inf)
    jumps = np.abs(turns[rows, None] - turns[rows[distances.argsort(axis=1)[:, :_NEIGHBOURS]]])
    crossings = (jumps > 1 - _NEAR).sum()
    return bool(crossings >= _FEWEST_CROSSINGS and crossings > (jumps > 0.5).sum() / 2)
