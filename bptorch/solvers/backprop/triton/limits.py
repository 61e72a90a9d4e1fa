"""Which jobs suit the fused kernel."""

from collections.abc import Sequence

from .plan import tile_shapes

MOST_HIDDEN_LAYERS = 3
MOST_WEIGHTS = 6144  # with padding
MOST_BATCH_ROWS = 64


def unfit(sizes: Sequence[int], batch_rows: int) -> str | None:
    """Why the kernel cannot take layers of these ``sizes`` with this many rows an update; None if it can."""
    if (hidden := len(sizes) - 2) > MOST_HIDDEN_LAYERS:
        return f"it takes at most {MOST_HIDDEN_LAYERS} hidden layers, not {hidden}"
    if (weights := sum(height * width for height, width in tile_shapes(sizes))) > MOST_WEIGHTS:
        return (
            f"{'-'.join(map(str, sizes))} has {weights:,} weights once its layers are padded to powers "
            f"of two, and only {MOST_WEIGHTS:,} fit on chip"
        )
    if batch_rows > MOST_BATCH_ROWS:
        return (
            f"it goes row by row, which suits batches of at most {MOST_BATCH_ROWS} rows, not {batch_rows:,}"
        )
    return None
