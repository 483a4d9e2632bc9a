"""The options of the subcommands that load a config."""

import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

from ..errors import InputError
from ..utils.stack import import_stack

# mmengine's parser removes all spaces, including those inside a path or a class name. They are
# escaped as NUL, which no command-line argument can contain.
_INNER_SPACES = re.compile(r"(?<=[^ =,\[(]) +(?=[^ =,\])])")
_ESCAPED_SPACE = "\0"


def add_cfg_options(parser: ArgumentParser) -> None:
    """Add `--cfg-options`."""
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help='config overrides, such as data_root=/data/hrsc or key="[a,b]"',
    )


def add_config_options(parser: ArgumentParser) -> None:
    """Add the config argument, `--work-dir` and `--cfg-options`."""
    parser.add_argument("config", help="a config file, or the name of a built-in config")
    parser.add_argument("--work-dir", help="for logs and results (default: work_dirs/CONFIG)")
    add_cfg_options(parser)


def add_checkpoint_options(parser: ArgumentParser) -> None:
    """Add the checkpoint argument and `--allow-training-scenes`."""
    parser.add_argument("checkpoint", help="the trained weights")
    parser.add_argument(
        "--allow-training-scenes",
        action="store_true",
        help="score the test split even if the checkpoint was trained on its scenes",
    )


def add_launcher_options(parser: ArgumentParser) -> None:
    """Add `--launcher` and `--local-rank`."""
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="the launcher of a distributed run",
    )
    parser.add_argument(
        "--local_rank", "--local-rank", type=int, default=0, help="set by launchers"
    )


def apply_launcher_options(args: Namespace) -> dict[str, str]:
    """Set `LOCAL_RANK` unless the launcher did, and return the launcher as a config override."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    return {"launcher": args.launcher}


def parse_cfg_options(args: Namespace) -> dict[str, Any]:
    """Return `--cfg-options` as mmengine parses it, except that values keep their inner spaces."""
    if not args.cfg_options:
        return {}
    for option in args.cfg_options:
        if "=" not in option:
            raise InputError(f"--cfg-options {option!r} has no value. Write KEY=VALUE.")
    import_stack()

    from mmengine import DictAction

    parsed = Namespace(options=None)
    DictAction([], "options")(None, parsed, list(map(_escape_spaces, args.cfg_options)))
    return {key: _unescape_spaces(value) for key, value in parsed.options.items()}


def _escape_spaces(option: str) -> str:
    return _INNER_SPACES.sub(lambda match: _ESCAPED_SPACE * len(match[0]), option)


def _unescape_spaces(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unescape_spaces, value))
    return value.replace(_ESCAPED_SPACE, " ") if isinstance(value, str) else value
