"""A regression's design matrix, whose indicator columns are never built for all the rows."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from scipy import sparse

from biaslab._core.threads import in_threads

Result = TypeVar("Result")

ROWS_PER_CHUNK = 16_384  # with a few dozen columns, a chunk stays in the processor's cache
FEW_CELLS = 12  # beyond which sparse indicators are quicker than dense ones


def in_row_chunks(
    function: Callable[[slice], Result], rows: int, size: int = ROWS_PER_CHUNK
) -> Iterator[Result]:
    """Apply a function to each chunk of the rows, on all cores."""
    starts = range(0, max(rows, 1), size)
    return in_threads(function, (slice(start, start + size) for start in starts))


def summed_over_chunks(
    function: Callable[[slice], Result], rows: int, size: int = ROWS_PER_CHUNK
) -> Result:
    """The sum of a function's results, which are arrays or tuples of them."""
    return functools.reduce(
        functools.partial(jax.tree.map, operator.add), in_row_chunks(function, rows, size)
    )


class DesignMatrix(NamedTuple):
    """An indicator for each of the `cells`, and then the columns of `X`.

    Products use `np.dot`, since `@` holds the interpreter's lock when its result is small.
    """

    cell: np.ndarray
    cells: int
    X: np.ndarray

    @property
    def width(self) -> int:
        return self.cells + self.X.shape[1]

    def take(self, rows: slice | np.ndarray) -> "DesignMatrix":
        return DesignMatrix(self.cell[rows], self.cells, np.asfortranarray(self.X[rows]))

    def scores(self, coefficients: np.ndarray) -> np.ndarray:
        """Each row's linear predictor, for a vector of coefficients or for each column of them."""
        return coefficients[self.cell] + np.dot(self.X, coefficients[self.cells :])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The transpose times a vector."""
        return np.append(np.bincount(self.cell, values, self.cells), np.dot(values, self.X))

    def indicators(self) -> np.ndarray | sparse.csc_array:
        """As (cells, rows)."""
        if self.cells <= FEW_CELLS:
            return (np.arange(self.cells)[:, None] == self.cell).astype(self.X.dtype)
        ones, starts = np.ones(len(self.cell), self.X.dtype), np.arange(len(self.cell) + 1)
        return sparse.csc_array((ones, self.cell, starts), (self.cells, len(self.cell)))

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of each row's outer product with itself."""
        cells = self.cells
        gram = np.zeros((self.width, self.width))
        gram[range(cells), range(cells)] = np.bincount(self.cell, weights, cells)
        gram[:cells, cells:] = (self.indicators() * weights).dot(self.X)
        gram[cells:, :cells] = gram[:cells, cells:].T
        # A product of a matrix with itself takes half the time, and few weights are negative.
        rooted, negative = self.X * np.sqrt(abs(weights))[:, None], weights < 0
        gram[cells:, cells:] = np.dot(rooted.T, rooted)
        if negative.any():
            gram[cells:, cells:] -= 2 * rooted[negative].T @ rooted[negative]
        return gram

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """Of each row's score, where the coefficients have this covariance."""
        cells = self.cells

        def of_chunk(rows: slice) -> np.ndarray:
            chunk = self.take(rows)
            pulls = covariance[cells:, cells:] @ chunk.X.T
            pulls += 2 * covariance[cells:, :cells] @ chunk.indicators()
            return covariance.diagonal()[chunk.cell] + np.einsum("ji,ji->i", pulls, chunk.X.T)

        return np.concatenate(list(in_row_chunks(of_chunk, len(self.cell)))).clip(0)
