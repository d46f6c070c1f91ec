"""A surrogate for many rows: weighted Chebyshev nodes in the one continuous column.

Within a cell of the binary columns, a smooth log likelihood f is close to its interpolant at a
few nodes, so the sum of f over rows is a weighted sum of f at those nodes. Weights can be negative.
"""

import numpy as np
from numpy.polynomial import chebyshev

from biaslab.inference.density.rows import Rows

NODES = 24
POINTS = chebyshev.chebpts1(NODES)
MOMENTS_TO_WEIGHTS = np.linalg.inv(chebyshev.chebvander(POINTS, NODES - 1))
ROWS_AT_A_TIME = 2**14


def compress(rows: Rows, smooth: str, panels: int) -> Rows:
    """Cut each table's range of the `smooth` column into panels, and replace each cell's rows."""
    x = rows.columns[smooth].reshape(len(rows.weights))
    if not len(x):
        return rows
    sizes = np.diff(rows.bounds)
    code = table = np.repeat(np.arange(rows.tables), sizes)
    for name, column in rows.columns.items():
        if name != smooth:
            code = 2 * code + column.astype(int)
    if panels > 1:
        starts = np.minimum(rows.bounds[:-1], len(x) - 1)
        low, high = np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)
        position = (x - low[table]) / np.maximum(high - low, 1e-30)[table]
        code = panels * code + (position * panels).astype(int).clip(0, panels - 1)

    order = np.argsort(code.astype(np.min_scalar_type(code.max())), kind="stable")
    counts = np.bincount(code)
    counts = counts[counts > 0]
    starts = np.cumsum(counts) - counts
    x, weights = x[order].astype(float), rows.weights[order]
    low, high = np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)
    centre, radius = (low + high) / 2, (high - low) / 2
    x -= np.repeat(centre, counts)
    x /= np.repeat(np.maximum(radius, 1e-300), counts)
    x.clip(-1, 1, out=x)

    moments = np.zeros((len(counts), NODES))
    for first in range(0, len(x), ROWS_AT_A_TIME):
        part = slice(first, first + ROWS_AT_A_TIME)
        cells = slice(
            np.searchsorted(starts, first, "right") - 1, np.searchsorted(starts, part.stop)
        )
        moments[cells] += _moments(x[part], weights[part], np.maximum(starts[cells] - first, 0))

    example = np.repeat(order[starts], NODES)
    columns = {name: column[example] for name, column in rows.columns.items()}
    columns[smooth] = (centre[:, None] + radius[:, None] * POINTS).reshape(columns[smooth].shape)
    bounds = np.searchsorted(table[example], np.arange(rows.tables + 1))
    return Rows(columns, (moments @ MOMENTS_TO_WEIGHTS).ravel(), bounds)


def _moments(x: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each cell's weighted sum of each Chebyshev polynomial. `chebvander` would leave the cache."""
    sums, twice = np.empty((NODES, len(starts))), 2 * x
    before, term, spare = weights * x, weights.copy(), np.empty_like(x)
    for degree in range(NODES):
        sums[degree] = np.add.reduceat(term, starts)
        np.subtract(np.multiply(twice, term, out=spare), before, out=before)
        before, term = term, before
    return sums.T
