"""Loads and queries configs, and reports the errors that they cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import InputError
from .builtin_configs import find_config
from .pipelines import get_transform_name

LOOP_NAMES = "train", "val", "test"  # the prefixes of `*_dataloader`

_INVALID_SETTING_PATTERN = re.compile(
    r'is not in the .* registry|must contain the key "type"|__init__\(\) '
)
_UNREADABLE_IMAGE_PATTERN = re.compile(r"AssertionError: failed to load image: (.+)")


def load_config(name: str, options: dict | None = None, work_dir: str | None = None) -> Config:
    """Load a config and apply the command line's overrides.

    Args:
        name: A path or a builtin config's name, as for `find_config`.
        options: Overrides by dotted key, as parsed from `--cfg-options`.
        work_dir: Overrides the config's `work_dir`, which defaults to `work_dirs/CONFIG_NAME`.

    Returns:
        The config, with `work_dir` set.

    Raises:
        InputError: If the config does not exist, or evaluating it raises an exception.
    """
    path = Path(find_config(name))
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(options or {})
    except Exception as error:  # a config is a program, so it can raise anything
        raise InputError(f"Could not read {path}: {type(error).__name__}: {error}") from error
    cfg.work_dir = work_dir or cfg.get("work_dir") or str(Path("work_dirs", path.stem))
    return cfg


def walk_config(node: Any, key: str = "") -> Iterator[tuple[str, dict]]:
    """Traverse the dicts, lists and tuples of a config depth first.

    Args:
        node: Any value of a config, such as `cfg.model`.
        key: The dotted key of `node`, which prefixes the yielded keys.

    Yields:
        `(dotted_key, dict)` for every dict, parents before children. List indices are part of
        the key, as in 'model.train_cfg.rcnn.0'.
    """
    if isinstance(node, dict):
        yield key, node
    if isinstance(node, dict | list | tuple):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from walk_config(child, f"{key}.{name}" if key else str(name))


def find_dicts_with_key(node: Any, key: str) -> Iterator[dict]:
    """Yield the dicts under `node`, itself included, that contain `key`, parents first."""
    return (child for _, child in walk_config(node) if key in child)


def get_data_root(cfg: Config, dataset: dict) -> str | None:
    """Return the `data_root` of the config `dataset`, or else the top-level one, or else None."""
    return dataset.get("data_root", cfg.get("data_root"))


def iter_dataset_configs(cfg: Config, loop_name: str) -> Iterator[dict]:
    """Yield a dataloader's dataset configs, unwrapped from `RepeatDataset` and the like.

    Args:
        cfg: The config. If it has no such dataloader, nothing is yielded.
        loop_name: 'train', 'val' or 'test'.
    """
    dataloader = cfg.get(f"{loop_name}_dataloader")
    return _unwrap_datasets(dataloader["dataset"]) if dataloader else iter(())


def _unwrap_datasets(dataset: dict) -> Iterator[dict]:
    children = [dataset["dataset"]] if "dataset" in dataset else dataset.get("datasets", [])
    if not children:
        yield dataset
    for child in children:
        yield from _unwrap_datasets(child)


def get_test_dataset_config(cfg: Config) -> dict:
    """Return the first dataset config of `test_dataloader`, or else of `val_dataloader`.

    Raises:
        InputError: If the config has neither dataloader.
    """
    for dataset in (*iter_dataset_configs(cfg, "test"), *iter_dataset_configs(cfg, "val")):
        return dataset
    raise InputError(
        "The config has no test_dataloader, whose pipeline defines the preprocessing. Add one."
    )


def get_resize_scale(dataset: dict) -> tuple | None:
    """Return the `scale` of the first `*Resize` transform that has one in a dataset's pipeline.

    Returns:
        `(width, height)` in pixels, or two such pairs for a `RandomResize` between two sizes.
        None if no transform has a `scale`.
    """
    for transform in dataset.get("pipeline", ()):
        if get_transform_name(transform).endswith("Resize") and (scale := transform.get("scale")):
            return (scale, scale) if isinstance(scale, int) else tuple(scale)
    return None


@contextmanager
def translate_config_errors() -> Iterator[None]:
    """Re-raise the stack's errors about user input as a one-line `InputError`.

    It covers an unknown `type`, an invalid constructor argument and an unreadable image. Other
    exceptions propagate unchanged. Use it as a context manager or as a decorator.
    """
    try:
        yield
    except (KeyError, TypeError) as error:
        if not _INVALID_SETTING_PATTERN.search(str(error)):
            raise
        cause = str(error.args[0]).partition("\n")[0].partition(". Please")[0]
        raise InputError(f"The config has an invalid type or argument: {cause}") from error
    except AssertionError as error:  # mmcv's, which a dataloader worker wraps in its traceback
        if not (paths := _UNREADABLE_IMAGE_PATTERN.findall(f"AssertionError: {error}")):
            raise
        raise InputError(f"{paths[-1]} cannot be read. Replace it with a valid image.") from error
