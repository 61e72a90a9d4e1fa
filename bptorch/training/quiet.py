"""Lightning's messages, which belong to the whole process."""

import logging
import warnings
from contextlib import ExitStack

from bptorch.threads import shared


@shared
def quiet_lightning(undo: ExitStack) -> None:
    """Lightning's tips and warnings are about choices that the user has not made."""
    for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="lightning")
