"""Command lines for the user to paste, which work in this shell and with this Python."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path


def python_line(*words: str) -> str:
    """This Python with these arguments. It needs no activated environment."""
    return shell_line([_program(Path(sys.executable)), *words])


def command_line(name: str, words: Sequence[str] = ()) -> str:
    """One of bptorch's commands, such as ``train``, started the way that this process was."""
    started = Path(sys.argv[0])
    if started.stem == f"bptorch-{name}":
        return shell_line([_program(started), *words])
    return python_line(sys.argv[0] if started.name == f"{name}.py" else f"scripts/{name}.py", *words)


def portable_line(words: Sequence[str]) -> str:
    """The train command as the manual writes it. A report may be shared, so it holds no path to Python."""
    installed = Path(sys.argv[0]).stem == "bptorch-train"
    return shell_line([*(["bptorch-train"] if installed else ["python", "scripts/train.py"]), *words])


def tensorboard_line(folder: Path) -> str:
    return python_line("-m", "tensorboard.main", "--logdir", str(folder))


def _program(path: Path) -> str:
    """The shortest word that starts this program from the current folder."""
    path = path.absolute()  # links are not followed, since an environment's Python is one
    name = path.name.removesuffix(".exe")
    if (found := shutil.which(name)) and Path(found).parent == path.parent:
        return name
    is_below = Path.cwd() in path.parent.parents
    return str((path.relative_to(Path.cwd()) if is_below else path).with_name(name))


def shell_line(words: Sequence[str]) -> str:
    if sys.platform != "win32" or "MSYSTEM" in os.environ:  # Git Bash sets this
        return shlex.join(words)
    return cmd_line(words) if "PROMPT" in os.environ else powershell_line(words)  # only cmd.exe sets this


def cmd_line(words: Sequence[str]) -> str:
    """cmd.exe expands %NAME% even between quotes, so if there could be one, quotes break the name up."""
    expands = sum(word.count("%") for word in words) > 1

    def quoted(piece: str) -> str:
        escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", piece)  # or a backslash would escape the quote after it
        return '"' + escaped.replace('"', '""') + '"' if piece else ""

    return " ".join(
        word if _is_plain(word) else "%".join(map(quoted, word.split("%") if expands else [word]))
        for word in words
    )


def powershell_line(words: Sequence[str]) -> str:
    """Double quotes also work in cmd.exe, so they are used unless PowerShell would expand the word."""

    def quoted(word: str) -> str:
        if re.search('[$`"“”„]', word):
            return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
        return word if _is_plain(word) else f'"{word}"'

    return ("" if _is_plain(words[0]) else "& ") + " ".join(map(quoted, words))


def _is_plain(word: str) -> bool:
    """PowerShell also needs quotes around commas and brackets."""
    return bool(re.fullmatch(r"[\w.=:/\\+-]+", word))
