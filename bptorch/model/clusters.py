"""A summary of where the training rows lie. Its size is bounded, and it stores no row."""

from typing import NamedTuple, Self

import numpy as np

from bptorch.model.graph import Graph, computed
from bptorch.sampling import sample

_MOST_ROWS = 1_500
_MOST_AXES = 32
_MOST_CENTRES = 48
_ROWS_PER_CENTRE = 6
_FEWEST_ROWS_PER_CENTRE = 3
_THINNEST = 0.05  # the least standard deviation of a direction; a standardised input has 1
_ROUNDS = 4
_FAR = 1.5  # times the 99th percentile of the held-out training rows' distances
NEAR = 1 / _FAR  # that percentile, on the scale of ``distances``


class Clusters(NamedTuple):
    """k-means centres of the rows after PCA whitening, which gives a regularised Mahalanobis distance."""

    mean: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)
    axes: np.ndarray  # (axes, features), of unit length
    gains: np.ndarray  # (axes,): the whitening factor of each axis, minus 1
    centres: np.ndarray  # (centres, features)
    far: np.ndarray  # (): the distance past which a row is far from the training rows

    @classmethod
    def fit(cls, features: np.ndarray, groups: np.ndarray, seed: int) -> tuple[Self, np.ndarray]:
        """The clusters, and each row's cross-validated distance: that from the clusters of other groups.

        This is the distance that a new row would have.
        """
        rng = np.random.default_rng([seed, 5])
        distances = np.empty(len(features))
        rounds = rng.permutation(groups.max() + 1)[groups] % _ROUNDS
        for held in (rounds == number for number in np.unique(rounds)):
            distances[held] = cls._of(features[~held], rng).distances(features[held])
        far = max(_FAR * np.quantile(distances, 0.99), 1e-9)
        return cls._of(features, rng)._replace(far=np.array(far)), distances / far

    @classmethod
    def _of(cls, features: np.ndarray, rng: np.random.Generator) -> Self:
        from scipy.cluster.vq import kmeans, vq  # slow to import, and predicting does not need it

        rows = rng.permutation(sample(features, _MOST_ROWS)).astype(float)
        # Drop replicates, because their centre would reveal the row. Adding 0 turns -0.0 into 0.0.
        rows = np.array(list({(row + 0).tobytes(): row for row in rows}.values()))
        mean = rows.mean(axis=0)
        scale = rows.std(axis=0).clip(0.3 * rows.std(axis=0).mean() or 1)
        rows = (rows - mean) / scale
        axes, stds = _principal_components(rows)
        # With few rows per feature, some directions have a small variance by chance alone.
        stds = stds.clip(max(_THINNEST, min(rows.shape[1] / len(rows), 1)))
        single = cls(mean, scale, axes, stds.min() / stds - 1, np.zeros((1, len(mean))), np.array(1.0))
        if not (count := min(len(rows) // _ROWS_PER_CENTRE, _MOST_CENTRES)):
            return single
        rows = computed(single._add_whitening, rows)
        centres = kmeans(rows, rows[:count], thresh=0.01)[0] if count > 1 else rows[:1]
        labels = vq(rows, centres)[0]
        large = np.flatnonzero(np.bincount(labels) >= _FEWEST_ROWS_PER_CENTRE)  # a small cluster reveals rows
        return single._replace(centres=np.array([rows[labels == label].mean(axis=0) for label in large]))

    def widened(self, features: np.ndarray) -> Self:
        """The clusters with further centres, for those of these rows that are not near any centre."""
        away = np.unique(features[self.distances(features) > NEAR / 2], axis=0)
        if len(away) < _FEWEST_ROWS_PER_CENTRE:
            return self
        middles = self._of(away, np.random.default_rng(0)).middles
        new = computed(self._add_whitening, (middles - self.mean) / self.scale)
        return self._replace(centres=np.vstack([self.centres, new])[-4 * _MOST_CENTRES :])

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest centre. Above 1 is far."""
        return np.sqrt(computed(self.add_squared_distance, features)[:, 0])

    def add_squared_distance(self, graph: Graph, features: int) -> int:
        """|r - c|² is |r|² - 2 r·c + |c|², and only the last two terms depend on the centre c."""
        row = self._add_whitening(graph, graph.add("standardise", features, self.mean, self.scale))
        length = graph.add("dense", graph.add("square", row), np.ones((1, len(self.mean))), [0.0])
        offsets = graph.add("dense", row, -2 * self.centres, np.square(self.centres).sum(axis=1))
        nearest = graph.add("sum", [length, graph.add("smallest", offsets)])
        positive = graph.add("clip", nearest, [0.0], [1e300])
        return graph.add("standardise", positive, [0.0], [float(self.far) ** 2])

    @property
    def middles(self) -> np.ndarray:
        """The centres on the scale of the features, with the whitening undone."""
        return self._unwhitened(self.centres)

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random features around the centres, about as far from them as the training rows are."""
        radius = NEAR * self.far / np.sqrt(len(self.mean)) * rng.uniform(0.4, 1, (count, 1))
        return self._unwhitened(
            rng.choice(self.centres, count) + radius * rng.normal(size=(count, len(self.mean)))
        )

    def _unwhitened(self, rows: np.ndarray) -> np.ndarray:
        rows = rows - (rows @ self.axes.T * self.gains / (1 + self.gains)) @ self.axes
        return self.mean + rows * self.scale

    def _add_whitening(self, graph: Graph, row: int) -> int:
        along = graph.add("dense", row, self.axes * self.gains[:, None], np.zeros(len(self.axes)))
        return graph.add("sum", [row, graph.add("dense", along, self.axes.T, np.zeros(len(self.mean)))])


def _principal_components(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The main directions of centred rows, and the standard deviation along each."""
    from scipy.linalg import svd  # slow to import, like scikit-learn

    if min(rows.shape) <= 2 * _MOST_AXES:
        _, lengths, axes = svd(rows, full_matrices=False, check_finite=False)
    else:
        from sklearn.utils.extmath import randomized_svd

        _, lengths, axes = randomized_svd(rows, _MOST_AXES, n_iter=2, random_state=0)
    return axes[:_MOST_AXES], lengths[:_MOST_AXES] / np.sqrt(len(rows))
