"""Weighted rows of one or many tables, and their layout in fixed-size tiles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from pandas.util import hash_array

from biaslab._core.types import Array, Values

TILES_PER_STACK = 64
MOST_STACKS_KEPT = 4
ALWAYS_MERGED = 1000  # rows


class Rows(NamedTuple):
    """Tables laid end to end: table t holds rows bounds[t] to bounds[t + 1]."""

    columns: dict[str, np.ndarray]
    weights: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], weights: np.ndarray | None = None) -> "Rows":
        n = len(next(iter(columns.values())))
        ones = np.broadcast_to(1.0, n)
        return cls(dict(columns), ones if weights is None else weights, np.array([0, n]))

    @classmethod
    def join(cls, tables: Sequence["Rows"]) -> "Rows":
        return cls(
            {
                name: np.concatenate([table.columns[name] for table in tables])
                for name in tables[0].columns
            },
            np.concatenate([table.weights for table in tables]),
            np.cumsum([0, *(len(table.weights) for table in tables)]),
        )

    @property
    def tables(self) -> int:
        return len(self.bounds) - 1

    def _take(self, index: slice | np.ndarray, bounds: np.ndarray) -> "Rows":
        columns = {name: column[index] for name, column in self.columns.items()}
        return Rows(columns, self.weights[index], bounds)

    def table(self, index: int) -> "Rows":
        return self.between(*self.bounds[index : index + 2])

    def between(self, start: int, stop: int) -> "Rows":
        """As one table."""
        return self._take(slice(start, stop), np.array([0, len(self.weights[start:stop])]))

    def of_tables(self, tables: np.ndarray) -> "Rows":
        return Rows.join([self.table(table) for table in tables])

    def evenly_spaced(self, most: int) -> "Rows":
        """At most this many rows of each table."""
        counts = np.minimum(np.diff(self.bounds), most)
        spans = zip(self.bounds, self.bounds[1:], counts, strict=False)
        index = [np.linspace(start, stop - 1, count).round() for start, stop, count in spans]
        return self._take(np.concatenate(index).astype(int), np.append(0, counts.cumsum()))

    def shuffled(self, generators: Sequence[np.random.Generator]) -> "Rows":
        """Each table's rows in a random order, so that its first rows are a sample of them."""
        spans = zip(self.bounds, np.diff(self.bounds), generators, strict=False)
        order = [start + generator.permutation(length) for start, length, generator in spans]
        return self._take(np.concatenate(order), self.bounds)

    def where(self, mask: np.ndarray) -> "Rows":
        kept = np.flatnonzero(mask)
        return self._take(kept, np.searchsorted(kept, self.bounds))

    @property
    def repeats_often(self) -> bool:
        """Whether merging seems worth its sort, judged by the repeats in a sample."""
        count = len(self.weights)
        if count <= ALWAYS_MERGED:
            return True
        # If every row came twice, a sample of this size would hold about 18 pairs.
        places = np.random.default_rng(0).choice(count, int(6 * count**0.5), replace=False)
        distinct, _ = distinct_rows([column[places] for column in self.columns.values()])
        return len(places) - len(distinct) > 4

    def merged(self) -> "Rows":
        """One table with identical rows merged into one, their weights added."""
        first, place = distinct_rows(list(self.columns.values()))
        weights = np.bincount(place, self.weights)
        return self._take(first, np.array([0, len(first)]))._replace(weights=weights)


def distinct_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where each different row first occurs, and each row's place among those.

    Rows are told apart by a 64-bit hash, which two of a million share once in 40 million tables.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        for values in np.atleast_2d(column.T):
            hashes = hash_array(hashes ^ values.astype(float).view(np.uint64))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first, inverse


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TileStack:
    """Up to 64 tiles in one array (tile, line, row). The first line holds the weights.

    `layout` gives each column's name, its shape in a row, and whether it holds integers.
    """

    tiles: Array
    layout: tuple[tuple[str, tuple[int, ...], bool], ...] = field(metadata={"static": True})

    def tile(self, index: Array, dtype: type) -> tuple[Values, Array]:
        """One tile's columns and weights, inside compiled code."""
        lines, columns, start = self.tiles[index], {}, 1
        for name, shape, integer in self.layout:
            values = lines[start : (start := start + math.prod(shape))].T
            columns[name] = values.reshape(len(values), *shape).astype(
                "int32" if integer else dtype
            )
        return columns, lines[0].astype(dtype)


class Tiles(NamedTuple):
    """Rows cut into equal tiles, in stacks of equal size, so that new data compile nothing.

    Table t holds tiles spans[t, 0] to spans[t, 1]. Its last tile is filled with copies of its
    last row at weight 0.
    """

    stacks: Sequence[TileStack]
    spans: np.ndarray
    size: int

    @classmethod
    def of(cls, rows: Rows, size: int, integers: Sequence[str] = ()) -> "Tiles":
        per_stack, count = size * TILES_PER_STACK, len(rows.weights)
        if rows.tables == 1 and count > MOST_STACKS_KEPT * per_stack:
            spans = np.array([[0, -(-count // size)]])
            return cls(_StacksOnDemand(rows, size, integers), spans, size)
        lengths = rows.bounds[1:] - rows.bounds[:-1]
        spare = -lengths % size
        stops = np.cumsum(lengths + spare) // size
        spans = np.column_stack([stops - (lengths + spare) // size, stops])
        columns = sorted(rows.columns.items())
        layout = tuple((name, column.shape[1:], name in integers) for name, column in columns)
        lines = [rows.weights[:, None], *(c if c.ndim > 1 else c[:, None] for _, c in columns)]
        ends = np.cumsum([0, *(line.shape[1] for line in lines)]).tolist()
        count = max(-(-stops[-1] // TILES_PER_STACK), 1)
        tiles = _aligned((count * TILES_PER_STACK, ends[-1], size))

        for (start, stop), first, length in zip(spans.tolist(), rows.bounds, lengths, strict=False):
            full, rest = divmod(length, size)
            for line, low, high in zip(lines, ends, ends[1:], strict=False):
                of_table = line[first : first + length]
                whole = of_table[: full * size].reshape(full, size, high - low)
                tiles[start : start + full, low:high] = whole.swapaxes(1, 2)
                if rest:
                    tiles[stop - 1, low:high, :rest] = of_table[-rest:].T
                    tiles[stop - 1, low:high, rest:] = of_table[-1:].T if low else 0
        stacks = tiles.reshape(count, TILES_PER_STACK, *tiles.shape[1:])
        return cls([TileStack(stack, layout) for stack in stacks], spans, size)

    def first(self, count: int | np.ndarray) -> "Tiles":
        """At most this many tiles of each table, or a column of such numbers."""
        return self._replace(spans=np.minimum(self.spans, self.spans[:, :1] + count))


@dataclass(frozen=True)
class _StacksOnDemand(Sequence[TileStack]):
    """A large table's stacks, each made when it is needed, since all would double the memory."""

    rows: Rows
    size: int
    integers: Sequence[str]

    def __len__(self) -> int:
        return -(-len(self.rows.weights) // (self.size * TILES_PER_STACK))

    def __getitem__(self, number: int) -> TileStack:  # type: ignore[override]
        per_stack = self.size * TILES_PER_STACK
        rows = self.rows.between(number * per_stack, (number + 1) * per_stack)
        return Tiles.of(rows, self.size, self.integers).stacks[0]


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array that JAX can read in place, which needs an address divisible by 64."""
    size = math.prod(shape)
    memory = np.empty(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)
