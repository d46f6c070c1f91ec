"""A table from any source, with its columns found by name and read only when wanted."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory

from .cells import MISSING, Column, key

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")

# The positions of some columns -> their cells, and the rows' numbers in the source
Loader = Callable[[list[int]], tuple[list[Any], Any]]


@dataclass
class Table:
    """`size` is the number of rows, or an estimate. `mark` is as in `Column`.

    `setting` is what `simulate` recorded, where the table came from it and the source keeps that.
    """

    names: list[str]
    size: int
    load: Loader
    mark: str | None = None
    setting: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._by_key: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._by_key.setdefault(key(name), []).append(position)

    def has(self, name: str) -> bool:
        return key(name) in self._by_key

    def positions(self, name: str) -> list[int]:
        """Where a column stands. Letter case matters only between names that differ by it."""
        if not self.has(name):
            raise InputError(f"The table has no column {name!r}; it has {listing(self.names, 40)}.")
        alike = self._by_key[key(name)]
        return [position for position in alike if self.names[position] == name] or alike

    def read(self, names: Iterable[str], missing: Sequence[str] = MISSING) -> dict[str, Column]:
        places = {name: self.positions(name) for name in names}
        wanted = sorted({position for positions in places.values() for position in positions})
        require_memory(
            32 * self.size * len(wanted),
            f"Reading {self.size:,} rows of {len(wanted)} columns",
            "Use a sample of the rows.",
        )
        arrays, row_numbers = self.load(wanted)
        if not len(row_numbers):
            raise InputError("The table is empty: it has no rows.")
        cells = dict(zip(wanted, arrays, strict=True))
        for name, (first, *others) in places.items():
            if not all(cells[at].to_pandas().equals(cells[first].to_pandas()) for at in others):
                raise InputError(f"Several different columns are called {name!r}; rename one.")
            if pa.types.is_nested(cells[first].type) or pa.types.is_binary(cells[first].type):
                raise InputError(f"Column {name!r} holds {cells[first].type}, not plain values.")
        return {
            name: Column(self.names[first], cells[first], row_numbers, missing, self.mark)
            for name, (first, *_) in places.items()
        }


def open_table(source: Any, expected: Sequence[str], sheet: str | None = None) -> Table:
    """Open a frame or a file. `expected` column names show which line of a file is its header."""
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser(), expected, sheet)
    if isinstance(source, dict):
        try:
            source = pd.DataFrame(source)
        except ValueError as error:
            raise InputError(f"Cannot make a table of these columns: {error}.") from None
    if isinstance(source, pd.DataFrame):
        frame, labels = pd.DataFrame(source), source.columns.tolist()  # without attrs to copy

        def load(positions: list[int]) -> tuple[list[Any], Any]:
            # Looking a column up by its label is several times as fast, where that is unique.
            found = (
                frame[labels[at]] if frame.columns.is_unique else frame.iloc[:, at]
                for at in positions
            )
            return list(map(as_arrow, found)), range(1, len(frame) + 1)

        return Table(
            list(map(str, labels)), len(frame), load, setting=source.attrs.get("biaslab", {})
        )
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):  # Polars, Arrow
        table = pa.table(source)
        return _arrow_table(table.column_names, len(table), table.select)
    raise InputError(f"Expected a DataFrame or a file's path, but got a {type(source).__name__}.")


def as_arrow(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories.astype("str").tolist()
        return pa.DictionaryArray.from_arrays(
            codes, pa.array(levels, pa.string()), codes < 0, column.cat.ordered
        )
    if column.dtype == object:
        column = column.astype("str")  # such a column may mix numbers and words
    return pa.array(column.array if hasattr(column.array, "__arrow_array__") else column.to_numpy())


def _arrow_table(names: list[str], size: int, select: Callable[[list[str]], Any]) -> Table:
    def load(positions: list[int]) -> tuple[list[Any], Any]:
        return select([names[at] for at in positions]).columns, range(1, size + 1)

    return Table(names, size, load)


def _open_file(path: Path, expected: Sequence[str], sheet: str | None) -> Table:
    from .layout import delimited, reading, spreadsheet

    with reading(path):
        if path.suffix.lower() in (".parquet", ".pq"):
            from pyarrow.parquet import ParquetFile

            file = ParquetFile(path)
            table = _arrow_table(file.schema_arrow.names, file.metadata.num_rows, file.read)
            table.setting = json.loads((file.schema_arrow.metadata or {}).get(b"biaslab", "{}"))
        elif path.suffix.lower() in SPREADSHEETS:
            table = Table(*spreadsheet(path, expected, sheet))
        else:
            table = Table(*delimited(path, expected))
    table.load = reading(path)(table.load)
    return table
