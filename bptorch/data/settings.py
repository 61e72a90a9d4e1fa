"""The ``data.*`` settings."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bptorch.errors import InputError
from bptorch.names import fold
from bptorch.settings import check_choice, check_count, check_number

TEST_FRACTION = 0.15
NO_GROUP = "none"
RELATED_GROUPS = "related"  # the score is for new groups, however few are found
# The settings that hold a user's own text.
COLUMN_SETTINGS = ("target", "inputs", "drop", "group", "weight", "known")
PATH_SETTINGS = ("path", "test_path", "target_path")
TEXT_SETTINGS = (
    *PATH_SETTINGS,
    "sheet",
    "test_sheet",
    "target_sheet",
    "range",
    "test_range",
    "encoding",
    "bounds",
)


def check_reading(samples: str, encoding: str) -> None:
    check_choice("data.samples", samples, ("auto", "rows", "columns"))
    try:
        "".encode("ascii" if encoding == "auto" else encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            "unknown_encoding",
            "data.encoding={encoding} is not an encoding such as utf-8, gbk or cp1254.",
            encoding=encoding,
        ) from error


def _codes(given: Any) -> list[float]:
    with suppress(TypeError, ValueError):
        if np.isfinite(codes := np.array(given, float).ravel()).all():
            return codes.tolist()
    raise InputError(
        "codes_not_numbers",
        "data.missing takes numbers, such as [8888,-200], and not {given}. Empty the cells that hold words.",
        given=str(given),
    )


@dataclass
class DataSettings:
    name: str = "iris"  # a bundled table, used when there is no path
    path: str | None = None
    sheet: str | None = None
    range: str | None = None
    samples: str = "auto"
    encoding: str = "auto"
    target_path: str | None = None
    target_sheet: str | None = None
    # Columns are kept as the user typed them: a name, a position from 1, or a list such as [a,b].
    target: str | None = None
    inputs: str | None = None
    drop: str | None = None
    group: str | None = None
    weight: str | None = None
    class_weight: str | None = None
    missing: Any = None  # codes for no reading, beside those that are found
    bounds: str = "auto"
    task: str = "auto"
    labels: str = "auto"
    guess: bool = True  # recognise one-hot targets, class codes, counters, and rows with no inputs
    partial_targets: bool = True
    split: str = "auto"
    test_fraction: Any = "auto"
    test_path: str | None = None
    test_sheet: str | None = None
    test_range: str | None = None
    test_last: int | None = None
    cross_validate: int | None = None
    select_inputs: bool = False
    lags: Any = None
    horizon: int = 1
    season: Any = "auto"
    known: str | None = None
    every_step: bool = True

    def __post_init__(self) -> None:
        check_reading(self.samples, self.encoding)
        check_choice("data.task", self.task, ("auto", "regression", "classification"))
        check_choice("data.labels", self.labels, ("auto", "merge", "distinct"))
        check_choice("data.split", self.split, ("auto", "random", "latest"))
        if self.class_weight is not None:
            check_choice("data.class_weight", self.class_weight, ("balanced",))
        if self.test_fraction != "auto":
            check_number("data.test_fraction", self.test_fraction, 0, 1, "[)")
        check_count("data.test_last", self.test_last, 1, words=[None])
        check_count("data.cross_validate", self.cross_validate, 2, 200, words=[None])
        check_count("data.lags", self.lags, 1, words=["auto", None])
        check_count("data.season", self.season, 1, 1_000, words=["auto"])
        check_count("data.horizon", self.horizon, 1)
        if self.missing is not None:
            self.missing = _codes(self.missing)

    @property
    def held_out_fraction(self) -> float:
        return TEST_FRACTION if self.test_fraction == "auto" else self.test_fraction

    @property
    def group_word(self) -> str | None:
        """``data.group``, with its two keywords in one spelling."""
        return word if (word := fold(self.group or "")) in (NO_GROUP, RELATED_GROUPS) else self.group

    @property
    def finds_groups(self) -> bool:
        return self.group_word in (None, RELATED_GROUPS)

    @property
    def targets_apart(self) -> bool:
        """Whether the targets are in a separate file or sheet."""
        return self.target_path is not None or self.target_sheet is not None

    def check_together(self) -> None:
        """Refuse settings that contradict one another, or that would be ignored."""
        table_keys = ("test_path", "test_sheet", "test_range")
        table_key = next((key for key in table_keys if getattr(self, key)), None)
        ways = {
            f"data.{table_key}": table_key,
            "data.test_last": self.test_last,
            "data.test_fraction": self.test_fraction not in (0, TEST_FRACTION, "auto"),
        }
        if len(given := [key for key, value in ways.items() if value]) > 1:
            first, second = given[:2]
            raise InputError(
                "test_rows_twice",
                "{first} and {second} each choose the test rows. Give one of them.",
                first=first,
                second=second,
            )
        if self.path is None:
            keys = ["sheet", "range"]
            keys += [] if self.test_path else ["test_sheet", "test_range"]
            keys += [] if self.target_path else ["target_sheet"]
            for key in keys:
                if getattr(self, key) is not None:
                    raise InputError("setting_needs_file", "data.{key} needs a file: set data.path.", key=key)
        for key in ("group", "weight", "class_weight", "missing", "bounds") if self.lags else ():
            if getattr(self, key) not in (getattr(DataSettings, key), NO_GROUP):
                raise InputError(
                    "setting_not_for_forecast",
                    "data.{key} is for tables of samples, so it cannot go with data.lags.",
                    key=key,
                    overrides=[{f"data.{key}": getattr(DataSettings, key)}],
                )
        for key in ("horizon", "season", "known") if self.lags is None else ():
            if getattr(self, key) != getattr(DataSettings, key):
                raise InputError(
                    "setting_needs_lags",
                    "data.{key} is for forecasts: set data.lags=auto too.",
                    key=key,
                    overrides=[{"data.lags": "auto"}],
                )
        if not self.every_step and (self.lags == "auto" or self.season != "auto" or self.known):
            raise InputError(
                "last_step_needs_lags",
                "data.every_step=false needs a number for data.lags, and no season or known column.",
                overrides=[{"data.every_step": True}],
            )
        if self.lags is not None and self.task == "classification":
            raise InputError(
                "forecast_of_classes",
                "data.lags forecasts numbers, so it cannot go with data.task=classification.",
                overrides=[{"data.task": "regression"}],
            )
