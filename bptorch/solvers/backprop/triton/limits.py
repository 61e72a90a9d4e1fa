"""Which jobs suit the fused kernel."""

from collections.abc import Sequence

from bptorch.messages import Message

from .plan import tile_shapes

MOST_HIDDEN_LAYERS = 3
MOST_WEIGHTS = 6144  # in the tiles, which for single rows must fit in registers
MOST_BATCH_WEIGHTS = 16_384  # and for batches in shared memory, with one chunk of the inputs
MOST_BATCH_ROWS = 64


def unfit(sizes: Sequence[int], batch_rows: int) -> Message | None:
    """Why the kernel cannot train layers of these ``sizes`` in batches of this size; None if it can."""
    overrides = [{"solver.backend": "auto"}]
    if (hidden := len(sizes) - 2) > MOST_HIDDEN_LAYERS:
        return Message(
            "unfit_for_fused",
            "solver.backend=fused cannot train this: it takes at most {most} hidden layers, not {hidden}.",
            most=MOST_HIDDEN_LAYERS,
            hidden=hidden,
            overrides=overrides,
        )
    most = MOST_WEIGHTS if batch_rows == 1 else MOST_BATCH_WEIGHTS
    if (weights := sum(height * width for height, width in tile_shapes(sizes, batch_rows))) > most:
        return Message(
            "unfit_for_fused",
            "solver.backend=fused cannot train this: {shape} needs {weights:,} weights at a time once its "
            "layers are padded to powers of two, and only {most:,} fit on chip.",
            shape="-".join(map(str, sizes)),
            weights=weights,
            most=most,
            overrides=overrides,
        )
    if batch_rows > MOST_BATCH_ROWS:
        return Message(
            "unfit_for_fused",
            "solver.backend=fused cannot train this: it takes batches of at most {most} rows, not {rows:,}.",
            most=MOST_BATCH_ROWS,
            rows=batch_rows,
            overrides=overrides,
        )
    return None
