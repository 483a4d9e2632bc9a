"""Progress bars on stderr."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

type ProgressCallback = Callable[[int, int], None]  # takes (completed_count, total_count)


@contextmanager
def show_progress_bar(title: str, transient: bool = False) -> Iterator[ProgressCallback]:
    """Show a bar during the block, and yield the callback that updates it.

    A `transient` bar is erased at the end, and is not shown if stderr is not a terminal.
    """
    from rich.console import Console  # slow to import, and some commands show no bar
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True)
    is_hidden = transient and not console.is_terminal
    with Progress(*columns, console=console, transient=transient, disable=is_hidden) as progress:
        task = progress.add_task(title)
        yield lambda completed, total: progress.update(task, completed=completed, total=total)


def track_progress[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yield `items`, of which there are `total`, while a bar shows how many have been consumed."""
    with show_progress_bar(title) as update_progress:
        for index, item in enumerate(items):
            update_progress(index, total)
            yield item
        update_progress(total, total)
