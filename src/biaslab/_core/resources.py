"""Refusing at once what this machine cannot hold, and showing progress on what it can."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import InputError


def require_memory(size: float, what: str, advice: str) -> None:
    if size < 2**27:  # asking the system would cost more than a small job does
        return
    import psutil

    available = psutil.virtual_memory().available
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
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and console.is_terminal),
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
