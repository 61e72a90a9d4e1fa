"""The largest tables that bptorch reads. Past a limit it refuses at once, before memory runs out."""

from typing import NamedTuple

from bptorch.errors import InputError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: float, subject: str, advice: str = "") -> None:
        if amount > self.most:
            raise InputError(
                f"{subject} has {amount:,.0f} {self.unit}; the limit is {self.most:,}. {advice}".strip()
            )


FILE_SIZE = Limit(2_000, "MB")
UNPACKED_SIZE = Limit(1_000, "MB when unpacked")
CELLS = Limit(100_000_000, "cells")
SHEET_CELLS = Limit(25_000_000, "cells from A1 to its last")
COLUMNS = Limit(10_000, "columns")
CATEGORIES = Limit(1_000, "categories")
