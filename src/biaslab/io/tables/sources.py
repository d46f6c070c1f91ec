"""Opening a frame, a file or a folder as a `Table`. A file's ending chooses its reader."""

import bz2
import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory

from .frames import frame_table
from .table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DECOMPRESSORS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, "zstd"),
}
DAMAGE = (OSError, EOFError, UnicodeError, csv.Error, pa.ArrowException)
DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError)
CHUNK_BYTES = 2**26


def open_table(source: object, expected: Sequence[str], sheet: str | None = None) -> Table:
    """Open a frame or a path. `expected` column names show which line of a file is its header."""
    if not isinstance(source, str | os.PathLike):
        return frame_table(source)
    path = Path(source).expanduser()
    with _reading(path):
        table = _open_path(path, expected, sheet)
    table.load = _reading(path)(table.load)
    return table


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if not path.exists():
            raise InputError(f"Cannot read {path}: there is no such file.")
        yield
    except (*DAMAGE, *DAMAGED_ARCHIVE) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200].rstrip('.')}.") from error


def _open_path(path: Path, expected: Sequence[str], sheet: str | None) -> Table:
    from . import typed_files
    from .delimited import delimited_table
    from .workbooks import workbook_table

    if path.is_dir():
        return typed_files.parquet_folder(path)
    name, content = _unpacked(path)
    ending = PurePath(name).suffix.strip().lower()
    if ending in typed_files.READERS:
        return typed_files.READERS[ending](content)
    if ending in WORKBOOKS:
        return workbook_table(path, content, expected, sheet)
    if isinstance(content, Path):
        require_memory(3 * path.stat().st_size, f"Reading {path}", "Convert it to Parquet.")
    data = content.read_bytes() if isinstance(content, Path) else content.getvalue()
    return delimited_table(path, data, expected)


def _unpacked(path: Path) -> tuple[str, Path | io.BytesIO]:
    """The name and content of the file that is inside, or of this one if it is not compressed."""
    if decompressor := DECOMPRESSORS.get(path.suffix.lower()):
        with decompressor(path) as stream:
            return path.stem, _within_memory(path, stream)
    if path.suffix.lower() != ".zip":
        return path.name, path
    with zipfile.ZipFile(path) as archive:
        files = [
            member
            for member in archive.infolist()
            if not (member.is_dir() or PurePath(member.filename).name.startswith("."))
        ]
        if len(files) != 1:
            names = listing(member.filename for member in files) or "nothing"
            raise InputError(f"{path} holds {names}. Unpack it, and name the table's file.")
        if files[0].flag_bits & 1:
            raise InputError(f"{path} needs a password. Unpack it, and name the table's file.")
        with archive.open(files[0]) as stream:
            return files[0].filename, _within_memory(path, stream)


def _within_memory(path: Path, stream: IO[bytes] | io.BufferedIOBase) -> io.BytesIO:
    content = io.BytesIO()
    while content.write(stream.read(CHUNK_BYTES)):
        require_memory(2 * content.tell(), f"Unpacking {path}", "Convert it to Parquet.")
    content.seek(0)
    return content
