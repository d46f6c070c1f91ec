"""A study's folder: a manifest, and a Parquet file for each finished batch."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock
import pandas as pd
import pyarrow as pa

from biaslab._core.errors import InputError
from biaslab.io.files import PathLike, replacing
from biaslab.io.integrity import Damage, damaged, digest

from .batches import Batch, decoded, encoded
from .manifest import FORMAT_VERSION, Manifest, read_manifest, write_manifest

MANIFEST, LOCK, PARTS, LEFTOVERS = "manifest.json", ".lock", "replicates", ".biaslab-*.tmp"


class Contents(NamedTuple):
    manifest: Manifest | None
    parts: dict[Batch, pa.Table]


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def manifest(self) -> Manifest | None:
        """The manifest, or None for a new or empty folder. A folder of other files is refused."""
        if not (self.path / MANIFEST).exists():
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file; a study needs a folder.")
            if any(
                entry.name != LOCK and not entry.match(LEFTOVERS) for entry in self.path.glob("*")
            ):
                raise InputError(f"{self.path} holds files that are not a study; use a new folder.")
            return None
        return read_manifest(self.path / MANIFEST)

    def contents(self) -> Contents:
        """The manifest and every batch, each checked for damage."""
        batches = self._batches()  # first, because a run may be extending the manifest
        if (manifest := self.manifest()) is None:
            return Contents(None, {})
        parts = {batch: self._read(batch, manifest) for batch in batches}
        for first, second in itertools.pairwise(batches):
            if first.scenario == second.scenario and second.start < first.stop:
                cause = f"it overlaps {first.file_name}"
                raise damaged(self._file(second), cause, "Delete one of the two.")
        return Contents(manifest, parts)

    def _merged(self, wanted: Manifest) -> Manifest:
        """The manifest with which to continue, or an error if the folder holds another study."""
        stored = self.manifest() or wanted
        stored_settings, wanted_settings = (
            {"stream": manifest["stream_version"], **manifest["settings"]}
            for manifest in (stored, wanted)
        )
        if "columns" not in stored_settings:  # which the first format did not record
            wanted_settings.pop("columns", None)
        for name in {**stored_settings, **wanted_settings}:
            if (old := stored_settings.get(name)) != (new := wanted_settings.get(name)):
                raise InputError(
                    f"{self.path} holds a different study, with {name} = {old!r:.200} "
                    f"instead of {new!r:.200}. Use a new folder."
                )
        return stored | {
            "format_version": FORMAT_VERSION,
            "replicates": max(stored["replicates"], wanted["replicates"]),
            "versions": stored["versions"]
            + [v for v in wanted["versions"] if v not in stored["versions"]],
        }

    @contextmanager
    def claimed(self, wanted: Manifest) -> Iterator[dict[Batch, pa.Table]]:
        """Hold the folder for this study, and yield its finished batches.

        The system frees the lock if the run is killed.
        """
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
            stored, parts = self.contents()
            self._manifest = self._merged(wanted)
            if stored and stored["format_version"] == 1:
                # Its batches have no checksums of their own, so the manifest keeps them.
                self._manifest["inherited"] = {
                    batch.file_name: digest(self._file(batch).read_bytes()) for batch in parts
                }
            write_manifest(self.path / MANIFEST, self._manifest)
            try:
                (self.path / PARTS).mkdir(exist_ok=True)
                for leftover in self.path.rglob(LEFTOVERS):
                    leftover.unlink()
            except OSError as error:
                raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
            yield parts
        finally:
            lock.release()

    def write(self, batch: Batch, rows: pa.Table) -> None:
        """Store a batch in a folder that has been claimed."""
        with replacing(self._file(batch), [".parquet"]) as temporary:
            temporary.write_bytes(encoded(rows, self._manifest))

    def _file(self, batch: Batch) -> Path:
        return self.path / PARTS / batch.file_name

    def _batches(self) -> list[Batch]:
        batches = []
        for file in (self.path / PARTS).glob("[!.]*.parquet"):
            match = re.fullmatch(r"(\d+)-(\d+)-(\d+)\.parquet", file.name)
            batch = Batch(*map(int, match.groups())) if match else None
            if batch is None or batch.file_name != file.name:
                raise InputError(f"{file} does not have a batch's name. Move it out of the study.")
            batches.append(batch)
        return sorted(batches)

    def _read(self, batch: Batch, manifest: Manifest) -> pa.Table:
        file, scenarios = self._file(batch), manifest["settings"]["scenarios"]
        try:
            if batch.scenario >= len(scenarios) or batch.stop > manifest["replicates"]:
                raise Damage(f"its name lies outside the study that {MANIFEST} describes")
            return decoded(file.read_bytes(), batch, manifest)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error
        except Damage as cause:
            raise damaged(file, cause, "Delete it, and the study will redo that batch.") from cause


def joined(parts: list[pa.Table], replicates: int) -> pd.DataFrame:
    """All batches' rows in one order, however they were split and whenever they finished."""
    rows = pa.concat_tables(parts, promote_options="default").to_pandas()
    rows = rows[rows["replicate"] < replicates]
    return rows.sort_values(["scenario", "replicate"], kind="stable", ignore_index=True)
