"""A solver's settings once every ``auto`` has a value."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from bptorch.settings import PLAIN, ImmuneSettings, SolverSettings


@dataclass(frozen=True)
class Hyperparameters:
    """Each field has the meaning of the ``solver.*`` setting of the same name."""

    rate: float
    output_rate: float | None
    momentum: float
    adapt: str
    adapt_step: float
    tolerance: float
    batch_size: int | Literal["full"]
    shuffle: bool
    average: float
    lasso: float
    decay: float
    bayesian: bool
    relevance: bool
    iga: ImmuneSettings

    @classmethod
    def of(cls, settings: SolverSettings | None = None, **defaults: Any) -> Self:
        """An ``auto`` takes its value from ``defaults``, or else from the defaults of a plain network."""
        given = {item.name: getattr(settings or SolverSettings(), item.name) for item in fields(cls)}
        automatic = PLAIN | defaults
        return cls(**{key: automatic[key] if value == "auto" else value for key, value in given.items()})

    def batch_rows(self, rows: int) -> int:
        return rows if self.batch_size == "full" else min(int(self.batch_size), rows)
