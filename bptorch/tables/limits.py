"""The largest tables that bptorch reads. A larger one is refused at once, before memory runs out."""

from bptorch.errors import Limit

FILE_SIZE = Limit(2_000, "MB")
CELLS = Limit(100_000_000, "cells")
SHEET_CELLS = Limit(25_000_000, "cells from A1 to its last")
COLUMNS = Limit(10_000, "columns")
CATEGORIES = Limit(1_000, "categories")
