"""A stand-in for a one-dimensional log density: a Chebyshev interpolant, checked as it grows."""

import functools

import numpy as np
from numpy.polynomial import chebyshev

from .posterior import STAND_IN_TOLERANCE, LogDensity

DEGREES = (16, 32, 64, 128)
BULK = 8.0  # further below the top than this, a proportionate error is harmless


@functools.cache
def _rule(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes; the map from values to coefficients; the map from even nodes' values to odd ones'."""
    nodes = chebyshev.chebpts2(degree + 1)
    coarse = np.linalg.inv(chebyshev.chebvander(nodes[::2], degree // 2))
    predict = chebyshev.chebvander(nodes[1::2], degree // 2) @ coarse
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, degree)), predict


def interpolated(
    exact: LogDensity, among: np.ndarray, low: np.ndarray, high: np.ndarray
) -> LogDensity:
    """Stand in for `exact` between the limits of each table in `among`, or else defer to it.

    An interpolant is accepted once that of half its degree already predicts the exact values at
    the remaining nodes.
    """
    centre, radius = (low + high)[:, None] / 2, (high - low)[:, None] / 2
    coefficients = np.zeros((len(low), DEGREES[-1] + 1))
    degrees = np.zeros(len(low), int)
    pending = np.arange(len(low))
    values = np.empty((len(low), 0))

    def exact_at(nodes: np.ndarray) -> np.ndarray:
        return exact(among[pending], (centre[pending] + radius[pending] * nodes)[..., None])

    for degree in DEGREES:
        nodes, to_coefficients, predict = _rule(degree)
        if degree == DEGREES[0]:
            values = exact_at(nodes)
        else:
            values = np.insert(values, range(1, values.shape[1]), exact_at(nodes[1::2]), axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            relative = values - values.max(1, keepdims=True)
            error = abs(relative[:, ::2] @ predict.T - relative[:, 1::2])
            allowed = STAND_IN_TOLERANCE / 2 + 0.01 * np.maximum(-relative[:, 1::2] - BULK, 0)
            good = (error < allowed).all(1)
        coefficients[pending[good], : degree + 1] = relative[good] @ to_coefficients.T
        degrees[pending[good]] = degree
        pending, values = pending[~good], values[~good]
        if not len(pending):
            break

    def stand_in(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
        result, tables = np.empty(points.shape[:2]), np.searchsorted(among, tables)
        for degree in np.unique(degrees[tables]):
            at = degrees[tables] == degree
            own = tables[at]
            if degree:
                scaled = (points[at, :, 0] - centre[own]) / radius[own]
                series = coefficients[own, : degree + 1].T[..., None]
                result[at] = chebyshev.chebval(scaled, series, tensor=False)
            else:
                result[at] = exact(among[own], points[at])
        return result

    return stand_in
