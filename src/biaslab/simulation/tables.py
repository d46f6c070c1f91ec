"""Simulated tables: in memory, in batches, or streamed to a file."""

import functools
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError, listing
from biaslab._core.provenance import __version__, seed_or_new
from biaslab._core.resources import progress_bar, require_memory
from biaslab.io.files import PathLike, replacing, require_writable
from biaslab.models.process import Process, resolve
from biaslab.simulation.stream import BLOCK_ROWS, MOST_ROWS, STREAM_VERSION, Extras, draw_rows

VALUES_PER_BATCH = 2**22
TWIN = "_twin"


@dataclass(frozen=True)
class Simulation:
    """One checked request for a table, from which any run of rows can be drawn."""

    process: Process
    n: int
    seed: int
    extras: Extras
    setting: dict[str, Any]

    @classmethod
    def checked(
        cls, process: str | Process, n: int, seed: int | None = None, **given: Any
    ) -> "Simulation":
        process = resolve(process)
        extras = Extras(*(bool(given.pop(name, False)) for name in Extras._fields))
        for wanted, site in ((extras.twins, "A"), (extras.probability, "Y")):
            if wanted and not (site in process.columns and process.sites[site].binary):
                raise InputError(f"The {process.name} process has no 0/1 column {site} to use.")
        n = whole_number("n", n, 1, MOST_ROWS)
        return cls(process, n, seed_or_new(seed), extras, process.setting(given))

    @property
    def record(self) -> dict[str, Any]:
        setting = {name: np.asarray(value).tolist() for name, value in self.setting.items()}
        return {
            "process": self.process.name,
            "n": self.n,
            "seed": self.seed,
            **setting,
            **self.extras._asdict(),
            "stream_version": STREAM_VERSION,
            "version": __version__,
        }

    @property
    def width(self) -> int:
        """The number of columns, or slightly more."""
        names = (self.process.column_names(s, self.setting.get("d")) for s in self.process.columns)
        return (sum(map(len, names)) + self.extras.latent + 2 * self.extras.probability) * (
            1 + self.extras.twins
        )

    def frame(self, start: int, stop: int) -> pd.DataFrame:
        require_memory(
            4 * (stop - start) * self.width,
            f"A table of {stop - start:,} rows",
            "Stream it instead, with simulate_batches, simulate_to_file or `biaslab simulate -o`.",
        )
        drawn = draw_rows(self.process, self.setting, self.seed, start, stop, self.extras)
        columns, places = _layout(self.process, tuple(drawn), self.setting.get("d"))
        blocks = list(zip(map(np.atleast_2d, drawn.values()), places, strict=True))
        frame = create_dataframe_from_blocks(blocks, pd.RangeIndex(start, stop), columns.view())
        frame.attrs["biaslab"] = self.record
        return frame

    def batches(self, size: int | None = None) -> Iterator[pd.DataFrame]:
        if size is None:
            size = BLOCK_ROWS * max(VALUES_PER_BATCH // BLOCK_ROWS // self.width, 1)
        size = whole_number("batch_size", size, 1, MOST_ROWS)
        return (self.frame(start, min(start + size, self.n)) for start in range(0, self.n, size))

    def write(self, sink: BinaryIO, suffix: str, progress: bool) -> None:
        from pyarrow import csv, parquet

        first = self.frame(0, 1)
        # Under this key, pandas.read_parquet restores the settings as `attrs`.
        metadata = {"biaslab": json.dumps(self.record), "PANDAS_ATTRS": json.dumps(first.attrs)}
        schema = pa.Schema.from_pandas(first, preserve_index=False).with_metadata(metadata)
        if suffix == ".parquet":
            integers = [field.name for field in schema if pa.types.is_integer(field.type)]
            writer = parquet.ParquetWriter(sink, schema, use_dictionary=integers)
        else:
            sink.write(first.head(0).to_csv(index=False, lineterminator="\n").encode())
            writer = csv.CSVWriter(
                sink, schema, write_options=csv.WriteOptions(include_header=False)
            )
        with writer, progress_bar("Simulating", self.n, progress) as advance:
            for batch in self.batches():
                columns = [column.to_numpy() for _, column in batch.items()]
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))
                advance(len(batch))


@functools.lru_cache(maxsize=64)
def _layout(
    process: Process, sites: tuple[str, ...], d: int | None
) -> tuple[pd.Index, list[np.ndarray]]:
    """The column names, and each site's positions among them."""
    names: list[str] = []
    places = []
    for site in sites:
        own = process.column_names(site.removesuffix(TWIN), d)
        places.append(np.arange(len(names), len(names) + len(own)))
        names += [name + TWIN * site.endswith(TWIN) for name in own]
    return pd.Index(names), places


def simulate(
    process: str | Process, n: int = 1000, *, seed: int | None = None, **setting: Any
) -> pd.DataFrame:
    """Draw a table of `n` rows. One seed gives the same first rows and noise at any setting.

    Args:
        process: "linear", "nonlinear", "noisy" or your own `Process`.
        n: The number of rows.
        seed: Drawn if not given. `table.attrs["biaslab"]` records it, with the whole setting.
        **setting: The process's parameters; `d`, the number of features; `share`, that of group
            1; and three switches. `latent` adds the hidden columns, `probability` adds the true
            P(Y = 1 | X, A) as `p_Y`, and `twins` adds each column again, as `X1_twin` and so
            on, for the same person with A flipped.
    """
    simulation = Simulation.checked(process, n, seed, **setting)
    return simulation.frame(0, simulation.n)


def simulate_batches(
    process: str | Process,
    n: int = 1000,
    *,
    batch_size: int | None = None,
    seed: int | None = None,
    **setting: Any,
) -> Iterator[pd.DataFrame]:
    """The rows of `simulate`, one DataFrame at a time. They are the same at any batch size."""
    return Simulation.checked(process, n, seed, **setting).batches(batch_size)


def simulate_to_file(
    process: str | Process,
    path: PathLike,
    n: int = 1000,
    *,
    seed: int | None = None,
    progress: bool = True,
    **setting: Any,
) -> dict[str, Any]:
    """Stream the rows of `simulate` to a .csv or .parquet file, and return their settings."""
    simulation = Simulation.checked(process, n, seed, **setting)
    folder = require_writable(path, (".csv", ".parquet")).parent
    suffix = Path(path).suffix.lower()
    needed = simulation.n * simulation.width * (9 if suffix == ".csv" else 3)
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{path} would take about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free."
        )
    with replacing(path) as temporary, temporary.open("wb") as sink:
        simulation.write(sink, suffix, progress)
    return simulation.record


def to_sklearn(
    process: str | Process, table: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """`X, y, sensitive_features` for scikit-learn and fairlearn.

    X holds the process's features and nothing else: no hidden, probability or twin column.
    """
    process = resolve(process)
    d = feature_count(process, table.columns.__contains__)
    sites = [site for site in process.columns if site not in ("A", "Y")]
    features = [name for site in sites for name in process.column_names(site, d)]
    if absent := [name for name in ("A", *features, "Y") if name not in table]:
        raise InputError(f"The table has no column {listing(absent)}.")
    return table[features], table["Y"], table["A"]


def feature_count(process: Process, has_column: Any) -> int | None:
    """The `d` of a table, for a process that has that option."""
    if "d" not in process.options:
        return None
    d = 1
    while has_column(f"X{d + 1}"):
        d += 1
    return d
