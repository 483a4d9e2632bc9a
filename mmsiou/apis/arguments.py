"""Converts the plain arguments that several API functions share. Imports no torch."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..structures.protocols import Protocol, get_release, make_custom_protocol
from ..utils.stack import import_stack

if TYPE_CHECKING:
    from mmengine import Config


def normalize_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return config overrides with `Path` values as strings, which mmengine can write to a file."""
    return {
        key: str(value) if isinstance(value, Path) else value
        for key, value in (options or {}).items()
    }


def resolve_config(
    config: "str | Path | Config",
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
) -> "Config":
    """Import the stack, and return a new config with the overrides applied.

    Args:
        config: A config file, the name of a built-in config, or a `Config`, which is copied.
        options: Overrides by dotted key, as in `--cfg-options`.
        work_dir: By default the config's `work_dir`, or else `work_dirs/CONFIG`.
    """
    import_stack()

    from ..utils.config import load_config

    options, work_dir = normalize_options(options), str(work_dir) if work_dir else None
    if isinstance(config, str | Path):
        return load_config(str(config), options, work_dir)
    cfg = deepcopy(config)
    try:
        cfg.merge_from_dict(options)
    except (KeyError, TypeError) as error:
        raise InputError(f"options={options!r} does not fit the config: {error}") from error
    cfg.work_dir = work_dir or cfg.get("work_dir") or str(Path("work_dirs", get_config_name(cfg)))
    return cfg


def get_config_name(cfg: "Config") -> str:
    """Return the stem of the config's file, or "config" if it was not read from a file."""
    return Path(cfg.filename or "config").stem


def resolve_protocol(dota: str | None, classes: Sequence[str] | None) -> Protocol | None:
    """Return the protocol of a DOTA release or of custom classes, or None if neither is given."""
    if isinstance(classes, str):
        raise InputError(f"classes={classes!r} is a string. Pass a list of class names.")
    if dota and classes:
        raise InputError(f"Both dota={dota!r} and classes={classes!r} were given. Pass only one.")
    if classes:
        return make_custom_protocol(classes)
    return get_release(dota) if dota else None
