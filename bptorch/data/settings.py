"""The ``data.*`` settings."""

from dataclasses import dataclass

from bptorch.settings import check_choice, check_count, check_number


@dataclass
class DataSettings:
    name: str = "diabetes"  # a bundled table, used when there is no path
    path: str | None = None
    sheet: str | None = None
    range: str | None = None
    # Columns stand as the user typed them: a name, a position from 1, or a list such as [a,b].
    target: str | None = None
    inputs: str | None = None
    drop: str | None = None
    task: str = "auto"
    test_fraction: float = 0.15
    test_path: str | None = None
    test_sheet: str | None = None
    test_last: int | None = None
    cross_validate: int | None = None
    select_inputs: bool = False
    lags: int | None = None
    horizon: int = 1

    def __post_init__(self) -> None:
        check_choice("data.task", self.task, ("auto", "regression", "classification"))
        check_number("data.test_fraction", self.test_fraction, 0, 1, "[)")
        check_count("data.test_last", self.test_last, 1, words=[None])
        check_count("data.cross_validate", self.cross_validate, 2, 100, words=[None])
        check_count("data.lags", self.lags, 1, words=[None])
        check_count("data.horizon", self.horizon, 1)
