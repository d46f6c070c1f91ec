"""Writing files so that a failure leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from biaslab._core.errors import InputError

PathLike = str | os.PathLike[str]
NETCDF, HTML = (".nc", ".netcdf", ".h5", ""), (".html", ".htm", "")
UNFINISHED: set[Path] = set()  # for a signal handler to remove


def require_writable(path: PathLike, endings: Sequence[str] = ()) -> Path:
    """The file that a write to `path` would replace. Call it before long work, to fail early."""
    target = Path(path).expanduser().resolve()
    if endings and Path(path).suffix.lower() not in endings:  # it may be somebody's table
        raise InputError(
            f"Cannot write {path}: the name must end in {' or '.join(filter(None, endings))}."
        )
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise InputError(f"Cannot write {path}: permission denied.")
    return target


@contextmanager
def replacing(path: PathLike, endings: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block succeeds."""
    target = require_writable(path, endings)
    temporary = target.with_name(f".biaslab-{secrets.token_hex(6)}.tmp")
    UNFINISHED.add(temporary)
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        UNFINISHED.discard(temporary)
        with suppress(OSError):
            temporary.unlink()
