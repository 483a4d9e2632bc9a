"""Binds the shared formulas to the array functions of a back end."""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from . import formulas


def bind_formulas(
    xp: ModuleType,
    compile_function: Callable = lambda function: function,
    make_constant: Callable = lambda value: value,
) -> Any:
    """Return a copy of the module `formulas` whose functions call those of `xp`.

    Args:
        xp: Provides `abs`, `cos`, `floor`, `maximum`, `minimum`, `sin`, `sqrt` and `where`.
        compile_function: Applied to each function, such as `triton.jit`.
        make_constant: Applied to each upper-case constant, such as `tl.constexpr`.
    """
    bound_module = ModuleType(formulas.__name__)
    namespace = vars(bound_module)
    namespace["__builtins__"] = __builtins__  # C extensions read it from the caller to import
    # Triton looks up the names in annotations, and accepts only constexpr globals.
    namespace.update(xp=xp, Real=make_constant(None), tuple=make_constant(None))
    for name, value in vars(formulas).items():
        if isinstance(value, FunctionType):
            namespace[name] = compile_function(FunctionType(value.__code__, namespace, name))
        elif name.isupper():
            namespace[name] = make_constant(value)
    return bound_module
