"""The callbacks and loggers that the settings name by ``_target_``."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import yaml
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from bptorch.cli.config import CONF
from bptorch.cli.overrides import literal
from bptorch.errors import InputError


def build_plugins(config: DictConfig, group: str, folder: Path) -> list[Any]:
    """Instantiate the plugins of a group. In their arguments, ``${out}`` is the run's folder."""
    config = config.copy()
    built = []
    sys.path += [] if "" in sys.path else [""]  # a user's module may lie in the current folder
    config.out = literal(literal(str(folder)))  # Hydra resolves the entries twice
    for name, entry in config[group].items():
        if entry is not None and not (isinstance(entry, DictConfig) and "_target_" in entry):
            raise InputError(
                "plugin_without_target",
                "{group}.{name} needs a _target_. Add {group}.{name}._target_=CLASS, or {group}=FILE.",
                group=group,
                name=name,
            )
        try:
            built += [] if entry is None else [instantiate(entry, _convert_="all")]
        except InstantiationException as error:
            reason = " ".join(str(error.__cause__ or error).splitlines()[:2])
            raise InputError(
                "cannot_make_plugin",
                "Cannot make {group}.{name}: {reason}",
                group=group,
                name=name,
                reason=reason,
            ) from error
    return built


def resumed_plugins(saved: DictConfig, given: DictConfig, group: str) -> dict[str, Any]:
    """A saved run's plugin entries, updated by those given on the command line.

    A run's folder may come from anyone, so a class is never imported only because the folder names it.
    The entry must be one that bptorch ships, or the user must name its classes again.
    """
    old, new = (cast(Any, OmegaConf.to_container(config))[group] for config in (saved, given))
    if not isinstance(old, dict):
        raise InputError("damaged_plugin", "The run's setting {group} is damaged.", group=group)
    files = (yaml.safe_load(path.read_bytes()) or {} for path in (CONF / group).glob("*.yaml"))
    ours = [entry for file in files for entry in file.values()]
    named = {value for key, value in _leaves(new) if key == "_target_"}
    for name, entry in old.items():
        leaves = list(_leaves(entry))
        texts = {(key, value) for key, value in leaves if isinstance(value, str)}
        if new.get(name, entry) is None or any(texts <= set(_leaves(shipped)) for shipped in ours):
            continue
        foreign = [value for key, value in leaves if key == "_target_" and value not in named]
        if foreign or any("${" in text.replace("${out}", "") for _, text in texts - set(_leaves(new))):
            code = repr(foreign or entry)
            raise InputError(
                "untrusted_plugin",
                "{group}.{name} would run code that the run's folder names: {code}. If you trust it, "
                "give its overrides again beside resume=. Or else add {group}.{name}=null.",
                group=group,
                name=name,
                code=code,
            )
    return OmegaConf.to_container(OmegaConf.merge(old, new))  # type: ignore[return-value]


def _leaves(node: Any, key: Any = None) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(value, name)
    else:
        yield key, node
