"""Where the training rows lie, as a summary of bounded size that holds none of them."""

from typing import NamedTuple, Self

import numpy as np

_MOST_ROWS, _MOST_AXES, _MOST_CENTRES = 1_500, 32, 48
_ROWS_A_CENTRE, _FEWEST_ROWS_A_CENTRE = 6, 3
_THINNEST = 0.05  # the least spread of a direction, where a standardised input has 1
_ROUNDS, _ITERATIONS = 4, 4
_FAR = 1.5  # times the distance that hardly any held-out training row passes
NEAR = 1 / _FAR  # that distance, as ``distances`` measures it


class Clusters(NamedTuple):
    """Centres of clusters of rows. For distances, the main directions are scaled to equal spread."""

    mean: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)
    axes: np.ndarray  # (axes, features), of unit length
    gains: np.ndarray  # (axes,): what each is multiplied by, less 1
    centres: np.ndarray  # (centres, features)
    far: np.ndarray  # (): the distance past which a row is far from the training rows

    @classmethod
    def fit(cls, features: np.ndarray, groups: np.ndarray, seed: int) -> tuple[Self, np.ndarray]:
        """Also each row's ``distances`` from the region of rows of other groups, as a new row would have."""
        rng, distances = np.random.default_rng([seed, 5]), np.empty(len(features))
        rounds = rng.permutation(groups.max() + 1)[groups] % _ROUNDS
        for held in (rounds == number for number in np.unique(rounds)):
            distances[held] = cls._of(features[~held], rng).distances(features[held])
        far = max(_FAR * np.quantile(distances, 0.99), 1e-9)
        return cls._of(features, rng)._replace(far=np.array(far)), distances / far

    @classmethod
    def _of(cls, features: np.ndarray, rng: np.random.Generator) -> Self:
        rows = features[rng.permutation(len(features))[:_MOST_ROWS]].astype(float)
        # A centre of replicates is a row. Adding 0 gives both zeros the same bytes.
        rows = np.array(list({(row + 0).tobytes(): row for row in rows}.values()))
        mean, scale = rows.mean(axis=0), rows.std(axis=0).clip(0.3 * rows.std(axis=0).mean() or 1)
        rows = (rows - mean) / scale
        basis = np.eye(rows.shape[1])
        if len(basis) > 2 * _MOST_AXES:  # a random sketch finds the main directions of a wide table quickly
            basis = np.linalg.qr(
                rows.T @ (rows @ (rows.T @ rng.standard_normal((len(rows), 2 * _MOST_AXES))))
            )[0]
        squares, turns = np.linalg.eigh((rows @ basis).T @ (rows @ basis))
        axes, spreads = (basis @ turns).T[-_MOST_AXES:], np.sqrt(squares[-_MOST_AXES:].clip(0) / len(rows))
        # Few rows for their width are thin in some directions by chance alone.
        spreads = spreads.clip(max(_THINNEST, min(rows.shape[1] / len(rows), 1)))
        region = cls(mean, scale, axes, spreads.min() / spreads - 1, np.zeros((1, len(mean))), np.array(1.0))
        rows, count = region._evened(rows), min(len(rows) // _ROWS_A_CENTRE, _MOST_CENTRES)
        centres = rows[:count] if count else region.centres
        for _ in range(_ITERATIONS):
            members = np.eye(len(centres))[_squares(rows, centres).argmin(axis=1)].T
            members = members[members.sum(axis=1) >= min(_FEWEST_ROWS_A_CENTRE, len(rows))]
            centres = members @ rows / members.sum(axis=1, keepdims=True)
        return region._replace(centres=centres)

    def widened(self, features: np.ndarray) -> Self:
        """With centres for those of these rows that lie away from it."""
        away = np.unique(features[self.distances(features) > NEAR / 2], axis=0)
        if len(away) < _FEWEST_ROWS_A_CENTRE:
            return self
        new = self._evened((self._of(away, np.random.default_rng(0)).middles - self.mean) / self.scale)
        return self._replace(centres=np.vstack([self.centres, new])[-4 * _MOST_CENTRES :])

    def distances(self, features: np.ndarray) -> np.ndarray:
        """To the nearest centre. Above 1 is far."""
        rows = self._evened((features - self.mean) / self.scale)
        return np.sqrt(_squares(rows, self.centres).min(axis=1).clip(0)) / self.far

    @property
    def middles(self) -> np.ndarray:
        """The centres as features."""
        rows = self.centres - (self.centres @ self.axes.T * self.gains / (1 + self.gains)) @ self.axes
        return self.mean + rows * self.scale

    def _evened(self, rows: np.ndarray) -> np.ndarray:
        return rows + (rows @ self.axes.T * self.gains) @ self.axes


def _squares(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.square(rows).sum(axis=1)[:, None] - 2 * rows @ centres.T + np.square(centres).sum(axis=1)
