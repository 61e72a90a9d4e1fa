"""Silencing Lightning's messages. This affects the whole process."""

import logging
import warnings
from contextlib import ExitStack

from bptorch.threads import shared


@shared
def quiet_lightning(undo: ExitStack) -> None:
    """Hide Lightning's tips and warnings, which are about Trainer options that the user did not choose."""
    for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="lightning")
