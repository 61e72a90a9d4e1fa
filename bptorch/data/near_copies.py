"""Near copies: replicates whose inputs were measured again, and so differ a little."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bptorch.data.groups import shared_values
from bptorch.sampling import sample

_FEWEST_ROWS = 10
_MOST_ROWS = 20_000
_MOST_COPIES = 30
_MOST_WORK = 4e10  # multiplications, for the distances between all rows
_PROBED_ROWS = 200
_CHUNK_ROWS = 500
# A row's copies are nearer than this fraction of the distance to its next neighbour. A table has near copies
# if this share of its rows do. Either pair is enough.
_GAPS_AND_SHARES = ((0.15, 0.4), (0.35, 0.7))


def near_copies(inputs: pd.DataFrame) -> np.ndarray | None:
    """Each row's group of near copies, or None if too few rows have any."""
    numeric = inputs.select_dtypes(["number", "bool"]).columns
    if len(inputs) > _MOST_ROWS or len(inputs) ** 2 * len(numeric) > _MOST_WORK or len(numeric) < 2:
        return None
    exact = shared_values(inputs)
    distinct = inputs.iloc[np.unique(exact, return_index=True)[1]]
    if len(distinct) < _FEWEST_ROWS:
        return None
    points = _standardised(distinct[numeric].to_numpy(float, na_value=np.nan))
    texts = distinct.drop(columns=numeric)
    kinds = shared_values(texts) if texts.shape[1] else np.zeros(len(points), int)
    rows = np.arange(len(points))
    gaps = _gaps(points, kinds, sample(rows, _PROBED_ROWS))[0]
    if not any((gaps < gap).mean() >= share for gap, share in _GAPS_AND_SHARES):
        return None
    links = []
    for chunk in np.array_split(rows, 1 + len(rows) // _CHUNK_ROWS):
        gaps, copies = _gaps(points, kinds, chunk)
        at, ranks = np.nonzero((gaps < _GAPS_AND_SHARES[-1][0])[:, None] & (copies >= 0))
        links.append([chunk[at], copies[at, ranks]])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(rows),) * 2)
    return connected_components(graph, directed=False)[1].astype(np.int64)[exact]


@np.errstate(all="ignore")
def _standardised(values: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(values / np.fmax.reduce(np.abs(values)))
    return np.nan_to_num(((frame - frame.mean()) / frame.std()).to_numpy())


def _gaps(points: np.ndarray, kinds: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the least ratio of one neighbour's distance to the next one's; and the nearer rows.

    Those are padded with -1. Rows of another kind are never near.
    """
    most = min(_MOST_COPIES, len(points) // 4)
    lengths = np.square(points).sum(axis=1)
    squares = lengths[rows, None] + lengths - 2 * points[rows] @ points.T
    squares[kinds[rows, None] != kinds] = np.inf
    squares[np.arange(len(rows)), rows] = np.inf
    nearest = np.argpartition(squares, most, axis=1)[:, : most + 1]
    nearest = np.take_along_axis(nearest, np.take_along_axis(squares, nearest, 1).argsort(axis=1), 1)
    # Two random rows are about this far apart.
    squares = np.take_along_axis(squares, nearest, 1).clip(1e-12, 2 * points.shape[1])
    ratios = np.sqrt(squares[:, :-1] / squares[:, 1:])
    return ratios.min(axis=1), np.where(
        np.arange(most) <= ratios.argmin(axis=1)[:, None], nearest[:, :-1], -1
    )
