"""A study's folder: a manifest, and a Parquet file for each finished batch."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from biaslab._core.errors import InputError
from biaslab._core.provenance import versions
from biaslab.io.files import PathLike, replacing
from biaslab.simulation.stream import STREAM_VERSION

FORMAT_VERSION = 1
MANIFEST, LOCK, PARTS, LEFTOVERS = "manifest.json", ".lock", "replicates", ".biaslab-*.tmp"


class Batch(NamedTuple):
    scenario: int
    start: int
    stop: int


def manifest_for(settings: dict[str, Any], replicates: int) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "stream_version": STREAM_VERSION,
        "settings": json.loads(json.dumps(settings)),
        "replicates": replicates,
        "versions": [versions()],
    }


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def manifest(self) -> dict[str, Any] | None:
        """None for a new or empty folder, and an error for one that holds something else."""
        if not (self.path / MANIFEST).exists():
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file; a study needs a folder.")
            if any(
                entry.name != LOCK and not entry.match(LEFTOVERS) for entry in self.path.glob("*")
            ):
                raise InputError(f"{self.path} holds files that are not a study; use a new folder.")
            return None
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            version, _ = int(manifest["format_version"]), manifest["settings"]["seed"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path / MANIFEST} is not a study's manifest.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}, which needs a newer biaslab.")
        return manifest

    def _merged(self, wanted: dict[str, Any]) -> dict[str, Any]:
        stored = self.manifest() or wanted
        there, here = (
            {"stream": manifest["stream_version"], **manifest["settings"]}
            for manifest in (stored, wanted)
        )
        for name in {**there, **here}:
            # The first release did not record the columns, so their absence says nothing.
            if there.get(name) != here.get(name) and (name != "columns" or name in there):
                raise InputError(
                    f"{self.path} holds a different study, with {name} = {there.get(name)!r:.200} "
                    f"instead of {here.get(name)!r:.200}. Use a new folder."
                )
        return stored | {
            "replicates": max(stored["replicates"], wanted["replicates"]),
            "versions": stored["versions"]
            + [v for v in wanted["versions"] if v not in stored["versions"]],
        }

    @contextmanager
    def claimed(self, wanted: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this study. The system frees the lock if the run is killed."""
        self._merged(wanted)  # refuse another study before touching anything
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another run is using {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            with replacing(self.path / MANIFEST) as temporary:
                temporary.write_text(json.dumps(self._merged(wanted), indent=2))
            (self.path / PARTS).mkdir(exist_ok=True)
            for leftover in self.path.rglob(LEFTOVERS):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def _file(self, batch: Batch) -> Path:
        return self.path / PARTS / "{:05}-{:08}-{:08}.parquet".format(*batch)

    def batches(self) -> list[Batch]:
        names = (file.name for file in (self.path / PARTS).glob("*.parquet"))
        found = (re.fullmatch(r"(\d+)-(\d+)-(\d+)\.parquet", name) for name in names)
        return sorted(Batch(*map(int, match.groups())) for match in found if match)

    def write(self, batch: Batch, rows: pa.Table) -> None:
        with replacing(self._file(batch)) as temporary:
            parquet.write_table(rows, temporary)

    def read(self, batch: Batch) -> pa.Table:
        try:
            with parquet.ParquetFile(self._file(batch)) as file:
                return file.read(use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self._file(batch)} is damaged. Delete it, and the study will redo that batch."
            ) from error


def joined(parts: list[pa.Table], replicates: int) -> pd.DataFrame:
    """All batches' rows in one order, however they were split and whenever they finished."""
    rows = pa.concat_tables(parts, promote_options="default").to_pandas()
    rows = rows[rows["replicate"] < replicates]
    return rows.sort_values(["scenario", "replicate"], kind="stable", ignore_index=True)
