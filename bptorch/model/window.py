"""What a forecast reads from a series."""

from dataclasses import dataclass, field
from functools import cached_property

from bptorch.errors import Limit

STEPS = Limit(400, "steps")  # of a forecast of every step
HORIZON = Limit(1_000_000, "steps")  # of a forecast of only the last step
CALENDAR = {"calendar hour": "%H", "calendar weekday": "%w", "calendar month": "%m"}


@dataclass(frozen=True)
class Window:
    """Times count back from t, the last forecast time. It is ``horizon`` steps after the latest value."""

    lags: int
    horizon: int
    series: list[str] = field(default_factory=list)  # columns whose past values are inputs; targets first
    order_by: list[str] = field(default_factory=list)  # the columns that put the training rows in order
    not_time: list[str] = field(default_factory=list)  # columns that look like times, but gave no order
    every_step: bool = False  # if False, only the last step is forecast, and gaps are not filled
    season: int = 1
    known: list[str] = field(default_factory=list)  # columns whose values up to t are inputs
    calendar: list[str] = field(default_factory=list)  # parts of the date; inputs at forecast times only
    events: list[str] = field(default_factory=list)  # known columns in which an empty cell means no event

    @property
    def width(self) -> int:
        """The number of ``inputs``."""
        past = self.lags * (len(self.series) + len(self.known))
        return past + self.horizon * (len(self.known) + len(self.calendar))

    @cached_property
    def inputs(self) -> dict[str, tuple[str, int]]:
        """For each input's name, its series and how many steps before t it lies."""
        end = self.horizon + self.lags
        spans = (
            (self.series, range(self.horizon, end)),
            (self.known, range(end)),
            (self.calendar, range(self.horizon)),
        )
        return {
            f"{name} (t-{back})" if back else f"{name} (t)": (name, back)
            for names, backs in spans
            for name in names
            for back in backs
        }

    @property
    def steps(self) -> list[int]:
        """The step of each output, in the outputs' order. The full horizon comes first."""
        return [self.horizon, *range(1, self.horizon if self.every_step else 0)]
