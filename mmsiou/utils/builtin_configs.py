"""Locates the configs that are distributed with the package."""

from pathlib import Path

from ..errors import InputError
from .messages import find_nearest_name

# A wheel has `configs/` inside the package, and a checkout has it beside the package.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "configs").is_dir() else _PACKAGE_DIRECTORY.parent
) / "configs"


def list_builtin_configs() -> dict[str, Path]:
    """Return the path of every builtin config by its name, without the fragments in `_base_/`."""
    return {
        path.stem: path
        for path in CONFIG_DIRECTORY.rglob("*.py")
        if not path.is_relative_to(CONFIG_DIRECTORY / "_base_")
    }


def find_config(name: str) -> str:
    """Resolve a config's path or name.

    Args:
        name: The path of an existing file, or else a builtin config, given as 'NAME', 'NAME.py'
            or 'configs/DIRECTORY/NAME.py'.

    Returns:
        The absolute path, as a string so that it can be assigned to `_base_`.

    Raises:
        InputError: If there is no such config. The message suggests the most similar name.
    """
    if Path(name).is_file():
        return str(Path(name).absolute())
    paths_by_name = list_builtin_configs()
    for stem, path in paths_by_name.items():
        if name in (stem, path.name, f"configs/{path.relative_to(CONFIG_DIRECTORY).as_posix()}"):
            return str(path)
    nearest_name = find_nearest_name(Path(name).stem, paths_by_name)
    raise InputError(
        f"The config {name!r} does not exist. The nearest builtin config is {nearest_name}."
    )
