"""Refusing at once what this machine cannot hold, and showing progress on what it can."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import InputError

PATIENCE_SECONDS = 2.0


def require_memory(size: float, what: str, advice: str) -> None:
    if size < 2**27:  # asking the system would cost more than a small job does
        return
    from .memory import available_memory

    available = available_memory()
    if size > 0.8 * available:
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"are free. {advice}"
        )


@contextmanager
def progress_bar(label: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on stderr. The bar appears in a terminal only."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if not (shown and console.is_terminal):
        yield lambda _: None
        return
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def activity(label: str, shown: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that says what is being done. A terminal shows it if work runs long."""
    if not (shown and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), "{task.description}", TimeElapsedColumn())
    line = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = line.add_task(label, total=None), threading.Timer(PATIENCE_SECONDS, line.start)
    timer.start()
    try:
        yield lambda text: line.update(task, description=text)
    finally:
        timer.cancel()
        timer.join()
        if line.live.is_started:
            line.stop()
