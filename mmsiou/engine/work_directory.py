"""Protects the checkpoints in a work directory from other training runs."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mmengine import Config
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError
from ..utils.config import find_dicts_with_key
from ..utils.locking import lock_directory
from ..utils.messages import format_truncated_list
from .checkpoints import find_last_checkpoint
from .distributed import get_launcher_rank

LOCK_NAME = ".train.lock"
_CHECKPOINT_PATTERNS = "epoch_*.pth", "iter_*.pth", "best_*.pth"


class _RemoveFilesHook(Hook):
    """Deletes files once the data and the initial weights have loaded."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    @master_only
    def before_train(self, runner: Runner) -> None:
        """See `mmengine.hooks.Hook`."""
        for path in self.paths:
            path.unlink(missing_ok=True)


@contextmanager
def reserve_work_directory(cfg: Config, overwrite: bool) -> Iterator[Hook]:
    """Lock `cfg.work_dir` for one training run. In a distributed run, rank 0 holds the lock.

    Args:
        cfg: The run's config, with its final `resume` and `load_from`.
        overwrite: Whether a new run may delete the checkpoints of an earlier run.

    Yields:
        A hook for the runner, which deletes those checkpoints just before the first step.

    Raises:
        InputError: If another run holds the lock, or if a new run would replace checkpoints
            without `overwrite`, or would replace its own initial weights.
    """
    work_dir = Path(cfg.work_dir)
    is_master = get_launcher_rank(cfg.get("launcher", "none")) == 0
    with lock_directory(work_dir, LOCK_NAME) if is_master else nullcontext():
        paths = [] if _is_continuation(cfg) else _list_checkpoints(cfg)
        _check_initial_weights(cfg, paths)
        if paths and not overwrite:
            raise InputError(
                f"{paths[0].parent} contains the checkpoints of an earlier run "
                f"({format_truncated_list([path.name for path in paths])}). Choose another "
                "--work-dir, continue that run with --resume, or delete them with --overwrite."
            )
        yield _RemoveFilesHook([*paths, work_dir / "last_checkpoint"] if paths else [])


def get_checkpoint_directory(cfg: Config) -> Path:
    """Return the directory in which the config's `CheckpointHook` saves."""
    work_dir, out_dir = Path(cfg.work_dir), _get_checkpoint_hook_config(cfg).get("out_dir")
    return Path(out_dir, work_dir.absolute().name) if out_dir else work_dir


def _get_checkpoint_hook_config(cfg: Config) -> dict:
    return (cfg.get("default_hooks") or {}).get("checkpoint") or {}


def _list_checkpoints(cfg: Config) -> list[Path]:
    patterns = list(_CHECKPOINT_PATTERNS)
    if template := _get_checkpoint_hook_config(cfg).get("filename_tmpl"):
        patterns.append(f"{template.partition('{')[0]}[0-9]*{template.rpartition('}')[2]}")
    directory = get_checkpoint_directory(cfg)
    return sorted({path for pattern in patterns for path in directory.glob(pattern)})


def _is_continuation(cfg: Config) -> bool:
    """Return whether the run resumes from the last checkpoint in its own work directory."""
    if not (cfg.get("resume") and (last_checkpoint := find_last_checkpoint(cfg.work_dir))):
        return False
    return _resolve_path(cfg.get("load_from") or last_checkpoint) == _resolve_path(last_checkpoint)


def _check_initial_weights(cfg: Config, replaced_paths: list[Path]) -> None:
    sources = [cfg.get("load_from")]
    for key in ("checkpoint", "pretrained"):
        sources += [node[key] for node in find_dicts_with_key(cfg.get("model"), key)]
    for source in sources:
        if source and _resolve_path(str(source)) in map(_resolve_path, replaced_paths):
            raise InputError(
                f"Training in {cfg.work_dir} would replace {source}, which this run starts from. "
                "Choose another --work-dir."
            )


def _resolve_path(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()
