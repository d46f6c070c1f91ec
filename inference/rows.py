"""Weighted rows of one or many tables, and their layout in fixed-size tiles."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from biaslab.models.runtime import settings

TILES_PER_SHELF = 64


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

    def _take(self, index: Any, bounds: np.ndarray) -> "Rows":
        columns = {name: column[index] for name, column in self.columns.items()}
        return Rows(columns, self.weights[index], bounds)

    def table(self, index: int) -> "Rows":
        start, stop = self.bounds[index : index + 2]
        return self._take(slice(start, stop), np.array([0, stop - start]))

    def where(self, mask: np.ndarray) -> "Rows":
        kept = np.flatnonzero(mask)
        return self._take(kept, np.searchsorted(kept, self.bounds))

    def merged(self) -> "Rows":
        """One table with identical rows merged into one, their weights added."""
        matrix = np.column_stack(list(self.columns.values())).astype(float, order="C", copy=False)
        as_bytes = matrix.view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
        _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
        distinct = self._take(first, np.array([0, len(first)]))
        return distinct._replace(weights=np.bincount(inverse, self.weights))


class Tiles:
    """Rows cut into equal tiles, on shelves of equal size, so that new data compile nothing.

    A table's last tile is filled with copies of its last row at weight 0. Table t holds tiles
    bounds[t] to bounds[t + 1].
    """

    def __init__(self, rows: Rows, size: int, integers: Sequence[str] = ()) -> None:
        self.size = size
        counts = -(-np.diff(rows.bounds) // size)
        self.bounds = np.concatenate([[0], np.cumsum(counts)])
        owner = np.repeat(np.arange(rows.tables), counts)
        first_row = rows.bounds[owner] + size * (np.arange(len(owner)) - self.bounds[owner])
        self.shelves = []
        for start in range(0, len(owner), TILES_PER_SHELF):
            part = slice(start, start + TILES_PER_SHELF)
            index = first_row[part, None] + np.arange(size)
            end = rows.bounds[owner[part] + 1, None]
            real, index = index < end, np.minimum(index, end - 1)
            columns = {
                name: _shelve(column[index], np.int32 if name in integers else np.float64)
                for name, column in rows.columns.items()
            }
            with settings(x64=True):
                weights = _shelve(rows.weights[index] * real, np.float64)
                self.shelves.append(jax.device_put((columns, weights)))


def _shelve(tiles: np.ndarray, dtype: type) -> np.ndarray:
    shelf: np.ndarray = np.empty((TILES_PER_SHELF, *tiles.shape[1:]), dtype)
    shelf[: len(tiles)] = tiles
    return shelf
