"""Reads the config that a checkpoint stores as text, and compares another config with it."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mmengine import Config, DefaultScope
from mmengine.registry import MODELS, TASK_UTILS, TRANSFORMS

from ..errors import InputError
from ..utils.config import get_test_dataset_config, walk_config
from ..utils.messages import format_truncated_list
from ..utils.pipelines import get_transform_name

OPT_OUT_HINT = "To ignore the checkpoint's settings, add --cfg-options follow_checkpoint=False."

# Settings that affect only training, post-processing or execution.
_FREE_KEY_PATTERN = re.compile(
    r"(train|test|init)_cfg|pretrained|loss_.*|.*_loss_weights|reg_decoded_bbox|frozen_stages"
    r"|norm_eval|requires_grad|with_cp|drop_path_rate|batch_augments|boxtype2tensor|non_blocking"
    r"|precision|channels_last|cuda_graphs|clip_object_border|_scope_"
)
_SCOPES = "mmsiou|mmrotate|mmdet|mmcv|mmengine|mmpretrain"
# mmengine imports and calls any dotted name, such as 'os.system', and mmcv evaluates an NMS type.
_SAFE_TYPE_PATTERN = re.compile(rf"({_SCOPES})\.[A-Z]\w*|\w+")
_PREDICTION_KEYS = "default_scope", "model", "test_dataloader", "val_dataloader", "test_evaluator"
_UNSET = inspect.Parameter.empty


def read_saved_config(checkpoint: dict) -> Config | None:
    """Parse the config text in a checkpoint's `meta`, without running it.

    Returns:
        The top-level settings whose values are literals. None if they include no model, as in a
        bare state dict or a checkpoint of MMRotate 0.x.
    """
    try:
        statements = ast.parse(checkpoint.get("meta", {}).get("cfg", "")).body
    except (SyntaxError, TypeError, ValueError, RecursionError):
        return None
    settings = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                with suppress(TypeError, ValueError):
                    settings[name] = _evaluate_literal(value)
    return Config(settings) if isinstance(settings.get("model"), dict) else None


def make_prediction_config(checkpoint: dict, source: str, options: dict | None) -> Config:
    """Return the parts of a checkpoint's config that prediction needs, with `options` applied.

    Raises:
        InputError: If the checkpoint has no config, or the config names code outside the stack.
    """
    fix = "Pass its config too: mmsiou predict CONFIG CHECKPOINT IMAGE."
    if (saved_cfg := read_saved_config(checkpoint)) is None:
        raise InputError(f"{source} contains no readable config. {fix}")
    settings = {key: saved_cfg[key] for key in _PREDICTION_KEYS if key in saved_cfg}
    for _, node in walk_config(settings):
        for key, value in node.items():
            is_name = str(key).endswith(("type", "scope", "_scope_")) and isinstance(value, str)
            if is_name and not _SAFE_TYPE_PATTERN.fullmatch(value):
                raise InputError(f"{source} has {key}={value!r}, which may run any code. {fix}")
    cfg = Config(settings)
    cfg.model.pop("precision", None)  # it was chosen for the training device
    try:
        cfg.merge_from_dict(options or {})
    except (KeyError, TypeError) as error:
        raise InputError(f"options={options!r} does not fit the config: {error}") from error
    return cfg


def check_config_matches(cfg: Config, checkpoint: dict, source: str) -> None:
    """Check the model and the test pipeline of `cfg` against the checkpoint's config, if any.

    Raises:
        InputError: If they differ in a setting that changes the network's input or output.
    """
    if (saved_cfg := read_saved_config(checkpoint)) is None:
        return
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmrotate")):
        differences = list(_iter_differences("model", cfg.model, saved_cfg.model))
        if saved_cfg.get("test_dataloader") or saved_cfg.get("val_dataloader"):
            transforms = map(_get_image_transforms, (cfg, saved_cfg))
            differences += _iter_differences("test_pipeline", *transforms)
    if differences:
        raise InputError(
            f"The config contradicts {source}: {format_truncated_list(differences, 10)}. Pass the "
            f"config that training saved in its work_dir. {OPT_OUT_HINT}"
        )


def _evaluate_literal(node: ast.expr) -> Any:
    """Extend `ast.literal_eval` with `dict(key=value)` and `inf`, which mmengine writes."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=arguments, keywords=keywords):
            items = {keyword.arg: _evaluate_literal(keyword.value) for keyword in keywords}
            return dict(*map(_evaluate_literal, arguments)) | items
        case ast.Dict(keys=keys, values=values):
            return {
                ast.literal_eval(key or ""): _evaluate_literal(value)
                for key, value in zip(keys, values, strict=True)
            }
        case ast.List(elts=elements):
            return list(map(_evaluate_literal, elements))
        case ast.Tuple(elts=elements):
            return tuple(map(_evaluate_literal, elements))
        case ast.Name(id="inf"):
            return float("inf")
    return ast.literal_eval(node)


def _get_image_transforms(cfg: Config) -> dict[str, dict]:
    """Return the test pipeline's transforms by name, without those that only load or pack."""
    return {
        name: transform
        for transform in get_test_dataset_config(cfg).get("pipeline", ())
        if not re.match("Load|Pack|Convert|Filter", name := get_transform_name(transform))
    }


def _iter_differences(key: str, actual: Any, expected: Any) -> Iterator[str]:
    """Describe each value under the dotted `key` that differs. Omitted keys take their default."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        actual_class, expected_class = _find_class(actual), _find_class(expected)
        for name in sorted(actual.keys() | expected.keys(), key=str):
            if name == "type" and _is_same_type(actual, expected):
                continue
            if not _FREE_KEY_PATTERN.fullmatch(str(name)):
                yield from _iter_differences(
                    f"{key}.{name}",
                    actual[name] if name in actual else _get_default(actual_class, name),
                    expected[name] if name in expected else _get_default(expected_class, name),
                )
    elif (
        isinstance(actual, list | tuple)
        and isinstance(expected, list | tuple)
        and len(actual) == len(expected)
    ):
        if any(isinstance(element, dict) for element in actual):
            for index, pair in enumerate(zip(actual, expected, strict=True)):
                yield from _iter_differences(f"{key}.{index}", *pair)
        elif any(any(_iter_differences(key, *pair)) for pair in zip(actual, expected, strict=True)):
            yield f"{key}={actual!r} (checkpoint: {expected!r})"
    elif actual != expected:
        texts = ["unset" if value is _UNSET else repr(value) for value in (actual, expected)]
        yield f"{key}={texts[0]} (checkpoint: {texts[1]})"


def _find_class(component: dict) -> type | None:
    """Return the registered class that a config dict builds, or None."""
    name = component.get("type")
    if isinstance(name, str) and _SAFE_TYPE_PATTERN.fullmatch(name):
        for registry in (MODELS, TASK_UTILS, TRANSFORMS):
            scope = DefaultScope.get_current_instance()
            with registry.switch_scope_and_registry(scope and scope.scope_name) as scoped_registry:
                if isinstance(component_class := scoped_registry.get(name), type):
                    return component_class
    return None


def _is_same_type(*components: dict) -> bool:
    """Return whether two types differ only in scope, or one is mmsiou's subclass of the other."""
    if not all("type" in component for component in components):
        return False
    if len({get_transform_name(component).removeprefix("Sync") for component in components}) == 1:
        return True
    first, second = map(_find_class, components)
    return any(
        child and parent and child.__module__.startswith("mmsiou.") and issubclass(child, parent)
        for child, parent in ((first, second), (second, first))
    )


def _get_default(component_class: type | None, name: str) -> Any:
    """Return the default of a constructor argument, which a base class may define."""
    for base in inspect.getmro(component_class or object):
        if inspect.isfunction(constructor := vars(base).get("__init__")) and (
            parameter := inspect.signature(constructor).parameters.get(name)
        ):
            return parameter.default
    return _UNSET
