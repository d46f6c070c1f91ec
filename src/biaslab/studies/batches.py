"""One batch's rows as a Parquet file, with a checksum and the identity of its study."""

from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

from biaslab._core.errors import fault
from biaslab.io import integrity
from biaslab.io.integrity import Damage

from .manifest import Manifest, identity

STUDY = b"biaslab_study"
# The columns that a batch must have, whichever version of biaslab wrote it
SHARED_COLUMNS = ("scenario", "replicate", "seed", "failed")
COLUMNS = {
    "recover": (
        *SHARED_COLUMNS,
        *("parameter", "truth", "estimator", "mean", "sd", "lower", "upper", "ess", "r_hat"),
        *("contraction", "signed", "boundary", "sampler", "error"),
    ),
    "sbc": (*SHARED_COLUMNS, "parameter", "truth", "rank"),
    "evaluate": (*SHARED_COLUMNS, "classifier", "measure", "true", "measured", "error"),
}


class Batch(NamedTuple):
    """The replicates from `start` up to `stop` of one scenario."""

    scenario: int
    start: int
    stop: int

    @property
    def file_name(self) -> str:
        return "{:05}-{:08}-{:08}.parquet".format(*self)


def encoded(rows: pa.Table, manifest: Manifest) -> bytearray:
    sink = pa.BufferOutputStream()
    with parquet.ParquetWriter(sink, rows.schema) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata(
            {STUDY: identity(manifest), "biaslab_checksum": integrity.BLANK_SEAL}
        )
    return integrity.sealed(sink.getvalue().to_pybytes())


def decoded(content: bytes, batch: Batch, manifest: Manifest) -> pa.Table:
    """The rows, if they are this batch's of this study. Otherwise it raises Damage."""
    has_seal = integrity.check_seal(content)
    if not has_seal and manifest["format_version"] > 1:
        inherited = manifest.get("inherited", {}).get(batch.file_name)
        if inherited != integrity.digest(content):
            raise Damage(integrity.CHANGED if inherited else integrity.UNSEALED)
    try:
        with parquet.ParquetFile(pa.BufferReader(content)) as file:
            rows, metadata = file.read(use_threads=False), file.metadata.metadata
        rows.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise Damage(f"it cannot be read as Parquet ({fault(error)})") from error
    if has_seal and metadata.get(STUDY) != identity(manifest).encode():
        raise Damage("it belongs to another study")
    integrity.require_names(rows.column_names, COLUMNS[manifest["settings"]["kind"]], "column")
    scenarios, replicates = (set(rows[name].to_pylist()) for name in ("scenario", "replicate"))
    if scenarios != {batch.scenario} or replicates != set(range(batch.start, batch.stop)):
        raise Damage("its rows are not the replicates that its name gives")
    return rows
