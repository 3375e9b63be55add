"""The progress bar, which is shown only on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from worldforge_host.cli import console
from worldforge_host.reports.text import visible

_SECONDS_BEFORE_SHOWN = 0.5
_SECONDS_BETWEEN_DRAWINGS = 0.25


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Yield a function of a label, the steps done and the steps planned; or `None`."""
    if not console.messages.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    # Redraw only between calls. A refresh thread would take the GIL from the calls being timed.
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(file=console.messages),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, due = bar.add_task(""), time.monotonic() + _SECONDS_BEFORE_SHOWN

    def advance(label: str, done: int, planned: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            bar.update(task, description=visible(label), completed=done, total=planned)
            bar.start()
            bar.refresh()
            due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS

    try:
        yield advance
    finally:
        due = float("inf")
        bar.stop()
