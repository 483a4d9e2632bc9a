"""Deserializes both of torch's checkpoint formats without running code from the file."""

import codecs
import pickle
import re
from collections import Counter, OrderedDict
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import torch

MAX_SAFE_GLOBALS = 100
_ZIP_SIGNATURE = b"PK\x03\x04"
_REJECTED_GLOBAL_PATTERN = re.compile(r"GLOBAL (\S+) was not an allowed")


class _Placeholder:
    """Replaces any global that is not allow-listed, such as mmengine's `HistoryBuffer`."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


_DTYPE_CLASSES: tuple[type, ...] = tuple(type(np.dtype(code)) for code in "?bBhHiIlLefdU")
_DATA_CLASSES: tuple[type, ...] = (Counter, np.ndarray, np.dtype, *_DTYPE_CLASSES)
_NUMPY_CONSTRUCTORS = dict(
    scalar=np.float64(0).__reduce__()[0], _reconstruct=np.zeros(0).__reduce__()[0]
)
# The globals that MMRotate's checkpoints use for numbers and settings, by their pickled name.
_DATA_GLOBALS: dict[str, Any] = {
    "mmengine.config.config.ConfigDict": OrderedDict,
    "_codecs.encode": codecs.encode,
    **dict.fromkeys(["builtins.bytes", "__builtin__.bytes"], bytes),  # an empty array's data
    **{
        f"numpy.{core}.multiarray.{name}": constructor
        for name, constructor in _NUMPY_CONSTRUCTORS.items()
        for core in ("core", "_core")
    },
    **{f"{cls.__module__}.{cls.__name__}": cls for cls in _DATA_CLASSES},
}
_NON_ZIP_GLOBALS: dict[str, Any] = _DATA_GLOBALS | {
    "collections.OrderedDict": OrderedDict,
    "numpy.ndarray": _Placeholder,  # its constructor can read bytes as object pointers
    "torch.Size": torch.Size,
    **{
        f"torch._utils.{name}": getattr(torch._utils, name)
        for name in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_parameter")
    },
    **{
        f"numpy.{core}.multiarray._reconstruct": lambda *_: np.zeros(0, np.int8)
        for core in ("core", "_core")
    },
}


class _RestrictedUnpickler(pickle._Unpickler):
    """Resolves allow-listed globals only, and sets the state of plain data only."""

    stack: list

    def find_class(self, module: str, name: str) -> Any:
        """Return the allow-listed global, or else the placeholder class."""
        return _NON_ZIP_GLOBALS.get(f"{module}.{name}", _Placeholder)

    def load_build(self) -> None:
        """Run the BUILD opcode, but only on an instance of a plain data class."""
        # On a class or a function, BUILD would overwrite its attributes for the whole process.
        instance = self.stack[-2]
        if not isinstance(instance, (OrderedDict, np.ndarray, _Placeholder, *_DTYPE_CLASSES)):
            raise pickle.UnpicklingError("it contains more than tensors and data")
        super().load_build()  # type: ignore[misc]

    dispatch: ClassVar[dict] = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: load_build}


def load_restricted(path: Path, device: Any) -> Any:
    """Return the tensors, on `device`, and the plain data of a file that `torch.save` wrote.

    Any other object in the file becomes a placeholder with no behavior.
    """
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
    return _load_zip(path, device) if is_zip else _load_non_zip(path, device)


def _load_zip(path: Path, device: Any) -> Any:
    """Load with `weights_only=True`, adding a placeholder for each global that it rejects."""
    safe_globals = [(value, name) for name, value in _DATA_GLOBALS.items()]
    while True:
        try:
            with torch.serialization.safe_globals([*safe_globals]):
                return torch.load(path, device, weights_only=True)
        except pickle.UnpicklingError as error:
            match = _REJECTED_GLOBAL_PATTERN.search(str(error))
            if match is None or len(safe_globals) > MAX_SAFE_GLOBALS:
                raise pickle.UnpicklingError("it contains more than tensors and data") from error
            name = match[1] if "." in match[1] else f"builtins.{match[1]}"
            safe_globals.append((type("Placeholder", (_Placeholder,), {}), name))


def _load_non_zip(path: Path, device: Any) -> Any:
    """Load the format of MMRotate's published checkpoints, which `weights_only=True` rejects."""
    pickle_module = ModuleType("restricted_pickle")
    vars(pickle_module).update(
        Unpickler=_RestrictedUnpickler,
        load=lambda file, **options: _RestrictedUnpickler(file, **options).load(),
    )
    return torch.load(path, device, pickle_module=pickle_module, weights_only=False)
