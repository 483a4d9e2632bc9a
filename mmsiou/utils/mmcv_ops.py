"""Makes mmcv's compiled ops optional.

The stack imports the extension module `mmcv._ext` at start-up, although most models call none of
its functions. Where mmcv was installed without it, a placeholder module takes its name.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from ..errors import InputError

EXTENSION_NAME = "mmcv._ext"
BUILD_ADVICE = "Run `make ops` in a clone of mmsiou; docs/install.md covers other environments."


class MissingOpError(InputError):
    """A compiled op of mmcv is needed, and mmcv was installed without its compiled ops."""


class _PlaceholderExtension(ModuleType):
    """A module in which every function exists, and raises `MissingOpError` when it is called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def raise_missing_op(*_args: object, **_kwargs: object) -> NoReturn:
            raise MissingOpError(f"mmcv's op {name} is not compiled. {BUILD_ADVICE}")

        return raise_missing_op


class _PlaceholderFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_args: object, **_kwargs: object) -> ModuleSpec | None:
        """Return a spec for `mmcv._ext`, and None for every other module."""
        return ModuleSpec(name, self) if name == EXTENSION_NAME else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """Return the placeholder module."""
        return _PlaceholderExtension(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing: the placeholder has no code to run."""


def install_placeholder_finder() -> None:
    """Append the finder to `sys.meta_path`, where a compiled `mmcv._ext` takes precedence."""
    sys.meta_path.append(_PlaceholderFinder())


def has_compiled_ops() -> bool:
    """Return whether mmcv has its compiled ops. This imports mmcv."""
    return not isinstance(import_module(EXTENSION_NAME), _PlaceholderExtension)
