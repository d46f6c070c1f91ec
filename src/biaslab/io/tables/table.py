"""A table from any source, with its columns found by name and read only when wanted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory

from .column import Cells, Column
from .spelling import MISSING, key


class Loaded(NamedTuple):
    """Some columns' cells, and their rows' numbers in the source."""

    columns: list[Cells]
    row_numbers: np.ndarray

    @classmethod
    def in_order(cls, columns: list[Cells], rows: int) -> "Loaded":
        return cls(columns, np.arange(1, rows + 1, dtype=np.uint32))


class MissingTokens(NamedTuple):
    """The tokens that mean a missing value everywhere, and more by a column's position."""

    everywhere: Sequence[str] = MISSING
    by_column: Mapping[int, Sequence[str]] = {}


@dataclass
class Table:
    """`size` is the number of rows, or an estimate. `mark` and `labels` are as in `Column`.

    `load` takes the positions of some columns. `footnotes` are the lines left out below the data.
    `setting` is what `simulate` recorded, where the table came from it and the source keeps that.
    """

    names: list[str]
    size: int
    load: Callable[[list[int]], Loaded]
    mark: str | None = None
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    footnotes: Sequence[str] = ()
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

    def read(self, names: Iterable[str], missing: MissingTokens | None = None) -> dict[str, Column]:
        places = {name: self.positions(name) for name in names}
        found = self._columns(sorted(set().union(*places.values())), missing or MissingTokens())
        for name, (first, *others) in places.items():
            cells = found[first].cells
            if not _is_plain(cells):
                raise InputError(f"Column {name!r} holds {cells.type}, not plain values.")
            if not all(found[at].cells.to_pandas().equals(cells.to_pandas()) for at in others):
                raise InputError(f"Several different columns are called {name!r}; rename one.")
        return {name: found[first] for name, (first, *_) in places.items()}

    def every_column(self) -> list[Column]:
        """All that hold plain values, whether they are used or not."""
        found = self._columns(list(range(len(self.names))), MissingTokens()).values()
        # Whether 1,234 is a thousand or a fraction cannot matter in a column that is not used.
        mark = self.mark or "."
        return [replace(column, mark=mark) for column in found if _is_plain(column.cells)]

    def _columns(self, positions: list[int], missing: MissingTokens) -> dict[int, Column]:
        require_memory(
            32 * self.size * len(positions),
            f"Reading {self.size:,} rows of {len(positions)} columns",
            "Use a sample of the rows.",
        )
        arrays, row_numbers = self.load(positions)
        if not len(row_numbers):
            raise InputError("The table is empty: it has no rows.")
        return {
            at: Column(
                self.names[at],
                _without_views(cells),
                row_numbers,
                (*missing.everywhere, *missing.by_column.get(at, ())),
                self.mark,
                self.labels.get(self.names[at], {}),
            )
            for at, cells in zip(positions, arrays, strict=True)
        }


def _is_plain(cells: Cells) -> bool:
    kind = cells.type
    is_opaque = "binary" in str(kind) or "interval" in str(kind)
    return not (pa.types.is_nested(kind) or is_opaque or isinstance(kind, pa.BaseExtensionType))


def _without_views(cells: Cells) -> Cells:
    """Arrow can do little with the kind of strings that Polars gives it."""
    kind = cells.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return cells.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    return cells.cast(pa.large_string()) if pa.types.is_string_view(kind) else cells
