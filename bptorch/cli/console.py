"""What all commands have in common: help, one clear message for an error, and the exit status."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from bptorch.errors import InputError
from bptorch.shell import command_line

INTERRUPTED_STATUS = 130
FAULTS = (InputError, HydraException, OmegaConfBaseException, OSError, MemoryError)


def run_command(command: Callable[[list[str]], None], help_text: str) -> None:
    prepare_streams()
    # Torch and Lightning create a million long-lived objects. Garbage collection spends seconds on them.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collections)
    logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # it warns if there is no Triton
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(re.sub(r"python scripts/(\w+)\.py", lambda match: command_line(match[1]), help_text.strip()))
        return
    try:
        with on_interruption(_raise_interrupt):
            command(list(map(_with_plain_key, sys.argv[1:])))
    except FAULTS as error:
        sys.exit(f"Error: {explained(error)}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        leave_now(INTERRUPTED_STATUS)


def _with_plain_key(word: str) -> str:
    """A Chinese or Japanese keyboard may type an override's key and its = in full width."""
    return re.sub(r"\A[^=＝]*[=＝]", lambda key: unicodedata.normalize("NFKC", key[0]), word)


def _skip_last_collections() -> None:
    """Skip the garbage collections at exit, which take over a second.

    Triton would then report its objects as leaks after our last message, so stderr is silenced.
    """
    gc.freeze()
    if sys.modules.get("triton"):
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def prepare_streams() -> None:
    """Make a console that is not UTF-8 print an escape for each character that it cannot encode."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)


def explained(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override}. Write a number, a word, or a list such as [16,8]."
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no {error.missing_cfg_file}. The choices are: {', '.join(error.options)}."
    if isinstance(error, HydraException) and isinstance(cause, OmegaConfBaseException):
        return explained(cause)
    if isinstance(error, OmegaConfBaseException):
        return f"{error.full_key}: {str(error).splitlines()[0]}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows, members or hidden nodes."
    return str(error).strip()


@contextmanager
def on_interruption(action: Callable[[], None]) -> Iterator[None]:
    """Call ``action`` on Ctrl-C or SIGTERM."""

    def handle(*_: Any) -> None:
        action()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def leave_now(status: int) -> NoReturn:
    """Exit without waiting for a thread that is still inside an abandoned block."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def required(key: str, value: str | None, example: str) -> str:
    if value is None:
        raise InputError(
            "setting_missing", "{key} is missing. Add, for example, {key}={example}", key=key, example=example
        )
    return value


def output_file(path: Path, overwrite: bool, *inputs: str | Path) -> Path:
    """A path that a command may write: never one of its inputs, and an existing file only if asked."""
    if any(path.exists() and Path(given).exists() and path.samefile(given) for given in inputs):
        raise InputError(
            "out_is_input", "out={path} is one of this command's inputs. Choose another name.", path=path
        )
    if path.is_dir():
        raise InputError("out_is_folder", "out={path} is a folder. Give the name of a file.", path=path)
    if path.exists() and not overwrite:
        raise InputError(
            "out_exists",
            "{path} exists. Choose another out=, or add overwrite=true.",
            path=path,
            overrides=[{"overwrite": True}],
        )
    return path


def _raise_interrupt() -> None:
    raise KeyboardInterrupt
