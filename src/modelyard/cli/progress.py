"""A progress bar on standard error, shown only on a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

# Takes how much is done, and words for it.
Show = Callable[[float, str], None]


@contextlib.contextmanager
def progress_bar(total: float, *, shown: bool = True) -> Iterator[Show]:
    if not (shown and sys.stderr.isatty()):
        yield lambda done, words: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, words: bar.update(task, completed=done, description=words)
