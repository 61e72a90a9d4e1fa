"""Converting command-line arguments to overrides in Hydra's grammar, and those to settings."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from bptorch.cli.config import CONF, TrainConfig
from bptorch.data.settings import COLUMN_SETTINGS, PATH_SETTINGS, TEXT_SETTINGS
from bptorch.errors import InputError, unknown_setting
from bptorch.settings import check_choice, flattened

PATH_KEYS = (*(f"data.{name}" for name in PATH_SETTINGS), "out", "resume", "model", "solver.start")
COLUMN_KEYS = tuple(f"data.{name}" for name in COLUMN_SETTINGS)
_EXPRESSION_KEYS = ("maximise", "minimise", "maximize", "minimize", "where", "whole")
TEXT_KEYS = (
    *PATH_KEYS,
    *COLUMN_KEYS,
    *_EXPRESSION_KEYS,
    "report.style",
    "network",
    "solver.network",
    *(f"data.{name}" for name in TEXT_SETTINGS),
)
PLUGIN_GROUPS = ("callbacks", "logger")
GROUPS = ("data", "solver", "prune", "experiment", "sweep", *PLUGIN_GROUPS)
_PLUGIN_WORD = re.compile(r"([+~]*)(callbacks|logger)(\.[^=]*)?(?:=(.*))?", re.S)
_EXPONENT = re.compile(r"(?<![\w.])\d+(?:\.\d*)?[eE]\+?\d{1,2}(?![\w.])")
_OUTER_COMMA = re.compile(r",(?![^\[(]*[\])])")


def literal(text: str) -> str:
    """Text in the form that OmegaConf reads back as it is, with no interpolation or missing value."""
    return "??? " if text == "???" else re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def quoted(text: str) -> str:
    return QuotedString(literal(text), Quote.single).with_quotes()


def for_hydra(words: Sequence[str], schema: type, sweep: bool = False) -> list[str]:
    """Check each override's key, and quote paths and columns. Hydra's own flags and keys pass through."""
    groups = GROUPS if schema is TrainConfig else ()
    keys = [*flattened(schema()), *groups]
    result: list[str] = []
    for word in words:
        given, equals, value = word.partition("=")
        key = given.lstrip("+")
        if word.startswith(("-", "hydra.", "hydra/", "+hydra.")) or (
            result and result[-1].startswith("-") and not equals
        ):
            result.append(word)
            continue
        if groups and (match := _PLUGIN_WORD.fullmatch(word)):
            result.append(_plugin_override(*match.groups("")))
            continue
        if not equals:
            if Path(word).suffix[1:].isalpha() and word not in keys:
                raise InputError(
                    "file_without_key",
                    "'{word}' is not of the form key=value. Did you mean data.path={word}?",
                    word=word,
                    overrides=[{"data.path": word}],
                )
            raise InputError("not_an_override", "'{word}' is not of the form key=value.", word=word)
        if key not in keys:
            raise unknown_setting(key, keys)
        if key in PATH_KEYS and '"' in value and sys.platform == "win32":  # no path there has a quote
            path = value.partition('"')[0]
            raise InputError(
                "backslash_before_quote",
                "The path of {key} ends in a backslash, so Windows took its closing quote, and what follows, "
                'as part of it. Leave that backslash out: "{key}={path}"',
                key=key,
                path=path,
                overrides=[{key: path}],
            )
        value = value if key in TEXT_KEYS else unicodedata.normalize("NFKC", value)
        values = _OUTER_COMMA.split(value) if sweep else [value]
        if key in TEXT_KEYS:
            value = ",".join(_text(key, choice) for choice in values)
        elif not sweep and _OUTER_COMMA.search(value):
            raise InputError(
                "bare_comma",
                "{word}: write a list as [{value}], a decimal with a point, or add -m to sweep.",
                word=word,
                value=value,
            )
        elif key in groups and "(" not in value:
            for option in values:
                _check_option(key, option)
        else:
            value = _EXPONENT.sub(lambda match: _whole(match[0]), value)
        result.append(f"{key}={value}")
    return result


def composed(name: str, overrides: Sequence[str]) -> DictConfig:
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose(name, list(overrides))


def settings_of(config: DictConfig) -> Any:
    """The schema's dataclass, which checks its own ranges."""
    return OmegaConf.to_object(config)


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def is_plugin_word(word: str) -> bool:
    return bool(_PLUGIN_WORD.fullmatch(word))


def _plugin_override(sign: str, group: str, path: str, value: str) -> str:
    """An entry may be new or not, so no + is needed. Hydra checks the names of files."""
    if sign == "~" or value == "null":
        return f"++{group}{path}=null" if path else f"{group}=[]"
    return f"++{group}{path}={value}" if path or value.startswith("{") else f"{group}={value}"


def _whole(number: str) -> str:
    """Write a number such as 5e7 as an integer. Hydra would otherwise read it as a float."""
    return str(int(float(number))) if float(number) < 1e18 and float(number).is_integer() else number


def _text(key: str, value: str) -> str:
    if not value or (value == "null" and key not in COLUMN_KEYS):
        return "null"
    if key in PATH_KEYS and re.fullmatch("'.+'|[‘“].+[’”]", value):  # a shell has left these quotes on
        value = value[1:-1]
    return quoted(str(Path.home()) + value[1:] if key in PATH_KEYS and value.startswith("~/") else value)


def _check_option(group: str, option: str) -> None:
    if group == "data" and Path(option).suffix:
        raise InputError(
            "file_as_bundled_table",
            "data= names a bundled table. For your own, write data.path={option}",
            option=option,
            overrides=[{"data.path": option}],
        )
    if option != "null" or group not in ("experiment", "sweep"):
        check_choice(group, option, options(group))
