"""Simulated tables: in memory, in batches, or streamed to a file."""

import functools
import itertools
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError, listing
from biaslab._core.provenance import __version__, seed_or_new
from biaslab._core.resources import progress_bar, require_memory
from biaslab.estimands.summaries import Record, plain
from biaslab.io.files import PathLike, replacing, require_writable
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process
from biaslab.models.roles import required
from biaslab.simulation.stream import BLOCK_ROWS, MOST_ROWS, STREAM_VERSION, TWIN, Extras, draw_rows

from .frames import create_dataframe_from_blocks
from .parameters import children_of, completed, require_independent_rows

VALUES_PER_BATCH = 2**22
TABLES = (".csv", ".parquet")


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
        n, seed = whole_number("n", n, 1, MOST_ROWS), seed_or_new(seed)
        # A hyperparameter that is given would do nothing if its children kept their defaults.
        setting = process.setting(given, drawn=children_of(process, given))
        process = process.configured(setting)
        require_drawable(process, extras)
        return cls(process, n, seed, extras, *completed(process, setting, [seed]))

    @property
    def record(self) -> Record:
        return {
            "process": self.process.name,
            "n": self.n,
            "seed": self.seed,
            **plain(self.setting),
            **self.extras._asdict(),
            "stream_version": STREAM_VERSION,
            "version": __version__,
        }

    @property
    def width(self) -> int:
        """The number of columns, or slightly more."""
        names = (
            self.process.column_names(s, self.process.width(self.setting))
            for s in self.process.columns
        )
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
        frame = frame_of(
            self.process, drawn, self.process.width(self.setting), pd.RangeIndex(start, stop)
        )
        frame.attrs["biaslab"] = self.record
        return frame

    @property
    def batch_size(self) -> int:
        return BLOCK_ROWS * max(VALUES_PER_BATCH // BLOCK_ROWS // self.width, 1)

    def batches(self, size: int | None = None) -> Iterator[pd.DataFrame]:
        size = whole_number("batch_size", self.batch_size if size is None else size, 1, MOST_ROWS)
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


def require_drawable(process: Process, extras: Extras) -> None:
    require_independent_rows(process)
    roles = process.roles
    group, outcome = (process.sites.get(name or "") for name in (roles.group, roles.outcome))
    if extras.twins and not (group and group.binary and group.kind == "sample"):
        raise InputError(
            f"Twins need a sampled 0/1 column A, which the {process.name} process lacks. If its "
            "group has another name, declare it with `group=`."
        )
    if extras.probability and not (outcome and outcome.may_be_label):
        raise InputError(
            f"Probabilities need a 0/1 column Y, which the {process.name} process lacks. If its "
            "outcome has another name, declare it with `outcome=`."
        )


def frame_of(
    process: Process, sites: Mapping[str, np.ndarray], width: int | None, index: pd.Index
) -> pd.DataFrame:
    """The columns of sites as `draw_rows` gives them, without a copy."""
    columns, places = _layout(process, tuple(sites), width)
    blocks = list(zip(map(np.atleast_2d, sites.values()), places, strict=True))
    return create_dataframe_from_blocks(blocks, index, columns.view())


@functools.lru_cache(maxsize=64)
def _layout(
    process: Process, sites: tuple[str, ...], width: int | None
) -> tuple[pd.Index, list[np.ndarray]]:
    """The column names, and each site's positions among them."""
    names: list[str] = []
    places = []
    for site in sites:
        suffix = TWIN * (site.endswith(TWIN) and site not in process.revealed.sites)
        columns = process.column_names(site.removesuffix(suffix), width)
        places.append(np.arange(len(names), len(names) + len(columns)))
        names += [name + suffix for name in columns]
    if len(set(names)) < len(names):
        raise InputError(f"Two columns would share a name: {listing(names)}. Rename a site.")
    return pd.Index(names), places


@unambiguous
def simulate(
    process: str | Process, n: int = 1000, *, seed: int | None = None, **setting: Any
) -> pd.DataFrame:
    """Draw a table of `n` rows from a process.

    One seed gives the same first rows at any `n`, and the same noise at any parameter values.

    Args:
        process: A built-in name, such as "noisy" or "selected+noise", or your own `Process`.
        n: The number of rows.
        seed: The seed of all random numbers. If you give none, one is drawn.
        **setting: The process's parameters, such as `gamma`, and its options, such as `d` for the
            number of features and `share` for the share of group 1. A parameter that is None is
            drawn from its prior. Three switches add columns. `latent` adds the hidden columns.
            `probability` adds the true P(Y = 1 | X, A) as `p_Y`. `twins` adds each column again,
            as `X1_twin` and so on, for the same person in the other group.

    Returns:
        A DataFrame, whose `attrs["biaslab"]` records the seed and the whole setting.

    Raises:
        InputError: If a setting is unknown or out of range, or the table would not fit in memory.
    """
    simulation = Simulation.checked(process, n, seed, **setting)
    return simulation.frame(0, simulation.n)


@unambiguous
def simulate_batches(
    process: str | Process,
    n: int = 1000,
    *,
    batch_size: int | None = None,
    seed: int | None = None,
    **setting: Any,
) -> Iterator[pd.DataFrame]:
    """Draw the rows of `simulate` one DataFrame at a time, for a table too large for memory.

    Args:
        process: As in `simulate`.
        n: The number of rows in all the batches together.
        batch_size: The number of rows in a batch, which does not affect what they hold. By default
            a batch has about four million cells.
        seed: As in `simulate`.
        **setting: As in `simulate`.

    Returns:
        An iterator of DataFrames, each of whose index carries on from the one before.
    """
    return Simulation.checked(process, n, seed, **setting).batches(batch_size)


@unambiguous
def simulate_to_file(
    process: str | Process,
    path: PathLike,
    n: int = 1000,
    *,
    seed: int | None = None,
    progress: bool = True,
    **setting: Any,
) -> Record:
    """Write the rows of `simulate` to a file, in batches, so that memory does not limit `n`.

    Args:
        process: As in `simulate`.
        path: A .csv or .parquet file. An existing one is replaced only when all rows are written.
        n: The number of rows.
        seed: As in `simulate`.
        progress: Whether a terminal shows a progress bar.
        **setting: As in `simulate`.

    Returns:
        The seed and the whole setting. A Parquet file records them too.

    Raises:
        InputError: If a setting cannot be used, or the file cannot be written or would not fit.
    """
    simulation = Simulation.checked(process, n, seed, **setting)
    folder = require_writable(path, TABLES).parent
    suffix = Path(path).suffix.lower()
    needed = simulation.n * simulation.width * (9 if suffix == ".csv" else 3)
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{path} would take about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free."
        )
    with replacing(path, TABLES) as temporary, temporary.open("wb") as sink:
        simulation.write(sink, suffix, progress)
    return simulation.record


def to_sklearn(
    process: str | Process, table: pd.DataFrame, *, clean: bool = False
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Split a simulated table into the arguments that scikit-learn and fairlearn take.

    Args:
        process: The process that the table was drawn from.
        table: A table from `simulate`.
        clean: Whether `y` is the true label instead of the recorded one. The table must then have
            been simulated with `latent=True`.

    Returns:
        `X, y, sensitive_features`. `X` holds the process's features and nothing else, so no hidden,
        probability or twin column can leak into a classifier.
    """
    process = resolve(process)
    group = required(process, "group")
    outcome = required(process, "clean_outcome" if clean else "outcome")
    width = feature_count(process, table.columns.__contains__)

    def names(*sites: str) -> list[str]:
        return [name for site in sites for name in process.column_names(site, width)]

    features = names(*process.feature_sites)
    if absent := [
        name for name in (*names(group), *features, *names(outcome)) if name not in table
    ]:
        raise InputError(f"The table has no column {listing(absent)}.")
    return (
        table[features],
        table[names(outcome)].squeeze(axis=1),
        table[names(group)].squeeze(axis=1),
    )


def numbered_columns(site: str, has_column: Callable[[str], bool]) -> int:
    """How many of site1, site2 and so on a table has."""
    return next(count for count in itertools.count() if not has_column(f"{site}{count + 1}"))


def feature_count(process: Process, has_column: Callable[[str], bool]) -> int | None:
    """A table's number of features, for a process that has an option for it."""
    if not process.option_roles.width:
        return None
    return max(numbered_columns(str(process.roles.leading_features), has_column), 1)
