"""A progress bar for a person who waits at a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from fastcore.progress import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[Progress], None]]:
    """Give a function that draws a progress on stderr. It draws nothing where that is no terminal."""
    errors = Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
    display = bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=errors, transient=True, disable=not errors.is_terminal
    )
    bar = display.add_task(title, total=None)

    def draw(progress: Progress) -> None:
        display.update(bar, description=progress.status or title, completed=progress.done, total=progress.total or None)

    with display:
        yield draw
