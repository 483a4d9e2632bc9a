"""Runs the tiling jobs of several splits in a thread pool, after checking the disk space."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed

from ..errors import InputError
from ..utils.environment import get_cpu_count
from .disk_space import SpaceEstimate, estimate_space, get_free_bytes
from .split import Split


def cut_splits(
    splits: list[Split],
    workers: int | None,
    show_progress: Callable[[int, int], None],
    show_estimate: Callable[[SpaceEstimate], None],
) -> None:
    """Cut every scene whose tiles are missing or out of date.

    A scene that cannot be read is recorded in its split's `failures`, and does not stop the run.

    Args:
        splits: The result of `find_splits`.
        workers: The number of threads, or None for one per CPU core.
        show_progress: Called with the number of completed scenes and the total.
        show_estimate: Called before anything is written, if any scene is pending.

    Raises:
        InputError: The tiles do not fit in the free disk space.
    """
    pending = [(split, scene) for split in splits for scene in split.find_pending_scenes()]
    if pending:
        show_estimate(_check_disk_space(pending, workers))
    for split in splits:
        split.create_output_directories()
    scene_count = sum(len(split.image_files) for split in splits)
    up_to_date_count = scene_count - len(pending)
    show_progress(up_to_date_count, scene_count)
    # Decoding and encoding release the GIL, and threads, unlike processes, end with a killed run.
    pool = ThreadPoolExecutor(workers or get_cpu_count())
    try:
        futures = [pool.submit(split.cut_scene, scene) for split, scene in pending]
        for completed_count, future in enumerate(as_completed(futures), up_to_date_count + 1):
            future.result()
            show_progress(completed_count, scene_count)
    finally:
        pool.shutdown(cancel_futures=True)
    for split in splits:
        split.mark_finished()


def _check_disk_space(pending: list[tuple[Split, str]], workers: int | None) -> SpaceEstimate:
    """Return the space that the pending scenes' tiles need. Raise if it is not free."""
    first_split = pending[0][0]
    free_bytes = get_free_bytes(first_split.output_directory)
    free_bytes += sum(split.count_replaced_bytes(scene) for split, scene in pending)
    with ThreadPoolExecutor(workers or get_cpu_count()) as pool:
        paths = [split.image_files[scene] for split, scene in pending]
        estimate = estimate_space(paths, first_split.tiling, free_bytes, pool)
    if not estimate.fits:
        fix = "lower --jpeg" if first_split.tiling.jpeg_quality else "add --jpeg 95"
        raise InputError(
            f"{first_split.output_directory} has too little disk space: {estimate}. Free some "
            f"space, choose another disk, or {fix} for smaller tiles."
        )
    return estimate
