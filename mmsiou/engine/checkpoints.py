"""Locates checkpoints, and reads them without running code from the file."""

from collections import OrderedDict
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.parse import quote

import torch

from ..errors import InputError
from ..utils.messages import get_first_line
from .unpickling import load_restricted

_MAX_CACHE_NAME_LENGTH = 200  # file systems allow 255 bytes, and the download appends a suffix


def is_http_url(name: str) -> bool:
    """Return whether `name` starts with 'http://' or 'https://'."""
    return name.startswith(("http://", "https://"))


def needs_storage_backend(name: str) -> bool:
    """Return whether only mmengine can fetch `name`, as for 'torchvision://…' or 's3://…'."""
    return "://" in name and not is_http_url(name)


def resolve_checkpoint(name: str) -> Path:
    """Return the local file of a checkpoint.

    Args:
        name: A path, or an HTTP URL, which is downloaded once into torch's hub cache.

    Raises:
        InputError: If the file does not exist or the download fails.
    """
    if is_http_url(name):
        path = Path(torch.hub.get_dir(), "checkpoints", quote(name, "")[-_MAX_CACHE_NAME_LENGTH:])
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file():
            try:
                torch.hub.download_url_to_file(name, str(path))
            except URLError as error:
                raise InputError(
                    f"Could not download {name} ({error.reason}). Check the URL, or pass a "
                    "local file."
                ) from error
    elif not (path := Path(name).expanduser()).is_file():
        raise InputError(
            f"The checkpoint {name!r} does not exist. Pass a .pth file that training wrote."
        )
    return path


def read_checkpoint(name: str, device: Any = "cpu") -> dict:
    """Read a checkpoint without running code from it.

    Args:
        name: A path or an HTTP URL.
        device: The `map_location` of the tensors.

    Returns:
        The checkpoint's tensors and plain data. Any other object becomes an inert placeholder.

    Raises:
        InputError: If the file is missing, corrupt or not a checkpoint.
    """
    path = resolve_checkpoint(name)
    try:
        return dict(load_restricted(path, device))
    except Exception as error:  # a corrupt pickle can raise anything
        raise InputError(
            f"Could not read the checkpoint {name} ({get_first_line(error)}). Pass a complete "
            ".pth file that training wrote."
        ) from error


def get_state_dict(checkpoint: dict) -> OrderedDict:
    """Return the weights of a checkpoint or a bare state dict, without DDP's 'module.' prefix."""
    source = checkpoint.get("state_dict", checkpoint)
    state_dict = OrderedDict((key.removeprefix("module."), value) for key, value in source.items())
    vars(state_dict)["_metadata"] = getattr(source, "_metadata", None)  # the modules' versions
    return state_dict


def get_checkpoint_classes(checkpoint: dict) -> tuple[str, ...] | None:
    """Return the class names in a checkpoint's `meta`, in label order, or None if it has none."""
    meta = checkpoint.get("meta", {})
    # Older checkpoints have `meta['CLASSES']`, and newer ones `meta['dataset_meta']['classes']`.
    metainfo = {key.lower(): value for key, value in (meta | meta.get("dataset_meta", {})).items()}
    classes = metainfo.get("classes")
    if isinstance(classes, str):
        return (classes,)
    return tuple(classes) if classes else None


def find_last_checkpoint(work_dir: str | Path) -> str | None:
    """Return the path of the latest checkpoint in `work_dir`, or None if there is none.

    It is the one that the file `last_checkpoint` names. A crash can leave that file empty, so the
    fallback is the most recently modified `epoch_*.pth` or `iter_*.pth`.
    """
    pointer_path = Path(work_dir, "last_checkpoint")
    recorded_path = Path(pointer_path.read_text().strip() if pointer_path.is_file() else "")
    # The recorded path is stale if `work_dir` has been moved, so its file name is tried first.
    for path in (Path(work_dir, recorded_path.name), recorded_path):
        if path.is_file():
            return str(path)
    paths = [path for unit in ("epoch", "iter") for path in Path(work_dir).glob(f"{unit}_*.pth")]
    return str(max(paths, key=lambda path: path.stat().st_mtime)) if paths else None
