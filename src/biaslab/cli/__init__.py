"""The `biaslab` command. Nothing heavy is imported until a command starts its work."""

import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from biaslab.io import files

from .commands import cli

SHOW_CURSOR = "\x1b[?25h\n"


def _stop(number: int, _: Any) -> NoReturn:
    """Leave at once. KeyboardInterrupt would wait for threads, and imports can swallow it."""
    for temporary in list(files.UNFINISHED):
        temporary.unlink(missing_ok=True)
    os.write(2, (SHOW_CURSOR * os.isatty(2) + "Interrupted.\n").encode())
    os._exit(128 + number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="biaslab")
    except SystemExit as stopped:
        for stream in (sys.stdout, sys.stderr):
            with suppress(BrokenPipeError):
                stream.flush()
        # Every file is closed by now, and unloading JAX would add a quarter of a second.
        os._exit(int(stopped.code or 0))
