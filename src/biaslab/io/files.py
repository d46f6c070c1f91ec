"""Writing files so that a failure leaves what was there before."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from biaslab._core.errors import InputError

PathLike = str | os.PathLike[str]
NETCDF, HTML = (".nc", ".netcdf", ".h5", ""), (".html", ".htm", "")
# The first bytes of each kind of file that may go without an ending
SIGNATURES: dict[Sequence[str], bytes] = {
    NETCDF: rb"(?s)\x89HDF.*biaslab_format",
    HTML: rb"(?i)\s*<!doctype html",
}
HEADER_BYTES = 2**16
DESCRIPTOR_FOLDER = r"/dev/fd|/proc/.+/fd"
STREAMS = {1: "standard output", 2: "standard error"}
UNFINISHED: set[Path] = set()  # for a signal handler to remove


def require_writable(path: PathLike, endings: Sequence[str]) -> Path:
    """The file that a write to `path` would replace. Call it before long work, to fail early."""
    named = Path(os.path.expanduser(path))
    target = Path(os.path.realpath(named))
    if os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    with _naming(path):
        objection = (
            _as_stream(named) or _as_place(target) or _as_another_kind(named, target, endings)
        )
    if objection:
        raise InputError(f"Cannot write {path}: {objection}.")
    return target


def _as_stream(named: Path) -> str | None:
    """Replacing the file behind a stream would lose all that it holds and is yet to be sent."""
    with suppress(FileNotFoundError):
        status = named.stat()  # raises on a loop of links, so the walk below ends
        for descriptor, stream in STREAMS.items():
            with suppress(OSError):  # it may be closed
                if stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.fstat(descriptor)):
                    return f"{stream} goes to that file, and would be lost. Name another file"
    while not re.fullmatch(DESCRIPTOR_FOLDER, os.path.realpath(named.parent)):
        if not named.is_symlink():
            return None
        named = named.parent / named.readlink()
    return "it is an open stream, not a file. Name a file"


def _as_place(target: Path) -> str | None:
    if target.exists() and not target.is_file():
        return "it is a folder or a device, not a file"
    if not target.parent.is_dir():
        return f"the folder {target.parent} does not exist"
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        return "permission denied"
    return None


def _as_another_kind(named: Path, target: Path, endings: Sequence[str]) -> str | None:
    """A slip must not overwrite somebody's table."""

    def either(choices: Sequence[str]) -> str:
        return " or ".join(filter(None, choices))

    if named.suffix.lower() not in endings:
        return f"the name must end in {either(endings)}"
    # Where an ending is required it chooses the format, so a link may not change it.
    allowed = endings if "" in endings else [named.suffix.lower()]
    if target.suffix.lower() not in allowed:
        return f"it is a link to {target}, whose name must end in {either(allowed)} too"
    if not target.suffix and target.exists():
        with target.open("rb") as old:
            header = old.read(HEADER_BYTES)
        if header and not re.match(SIGNATURES[tuple(endings)], header):
            return f"{target} is another kind of file. Use a name that ends in {either(endings)}"
    return None


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike, endings: Sequence[str]) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block succeeds."""
    target = require_writable(path, endings)
    temporary = target.with_name(f".biaslab-{secrets.token_hex(6)}.tmp")
    UNFINISHED.add(temporary)
    try:
        with _naming(path):
            temporary.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    finally:
        UNFINISHED.discard(temporary)
        with suppress(OSError):
            temporary.unlink()
