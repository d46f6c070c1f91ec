"""The `biaslab` command. Nothing heavy is imported until a command starts its work."""

import errno
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from biaslab.io import files

from . import audit_commands, process_commands, study_commands
from .base import BAD_INPUT, cli

__all__ = ["audit_commands", "cli", "main", "process_commands", "study_commands"]

SHOW_CURSOR = "\x1b[?25h\n"
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _stop(number: int, _: object) -> NoReturn:
    """Leave at once. KeyboardInterrupt would wait for threads, and imports can swallow it."""
    for temporary in list(files.UNFINISHED):
        temporary.unlink(missing_ok=True)
    os.write(2, (SHOW_CURSOR * os.isatty(2) + "Interrupted.\n").encode())
    os._exit(128 + number)


def _run() -> int:
    """The command's status, once all its output has been delivered."""
    status = 0
    try:
        # On Windows, Click would expand the ~, ? and * of formulas and conditions as file names.
        cli(prog_name="biaslab", windows_expand_args=False)
    except SystemExit as stopped:
        status = int(stopped.code or 0)
    for stream in (sys.stdout, sys.stderr):
        with suppress(BrokenPipeError):
            stream.flush()
    return status


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # Always with a buffer: under PYTHONUNBUFFERED, the rest of a partial write is silently lost.
    sys.stdout = open(  # noqa: SIM115
        1, "w", buffering=1, encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    )
    try:
        status = _run()
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        from .display import warn

        status = BAD_INPUT
        with suppress(OSError):  # standard error may be on the same disk
            warn(f"Cannot write {error.filename or 'the output'}: {error.strerror}.", "Error")
    # Every file is closed by now, and unloading JAX would add a quarter of a second.
    os._exit(status)
