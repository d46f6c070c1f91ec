"""A surrogate for a one-dimensional log density: a Chebyshev interpolant, checked as it grows."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev

from biaslab.inference.density.posterior import TOLERANCE, LogDensity

FRESH_POINTS = np.array([-0.17, 0.36])  # on no degree's nodes


@functools.cache
def _rule(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the map from values there to coefficients."""
    nodes = chebyshev.chebpts2(degree + 1)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, degree)).T


@functools.cache
def _at_fresh_points(degree: int) -> np.ndarray:
    return chebyshev.chebvander(FRESH_POINTS, degree).T


def interpolated(
    exact: LogDensity, among: np.ndarray, span: np.ndarray, degrees: Sequence[int]
) -> tuple[LogDensity, np.ndarray]:
    """Replace `exact` across the span of each table in `among`, and say where that worked.

    Each degree doubles the one before. An interpolant is accepted once it would match every
    exact value even without the last quarter of its terms, and it matches at fresh points too.
    Other tables keep `exact`.
    """
    centre, radius = (span[:, 1:] + span[:, :1]) / 2, (span[:, 1:] - span[:, :1]) / 2
    coefficients = np.zeros((len(span), degrees[-1] + 1))
    reached, pending = np.zeros(len(span), int), np.arange(len(span))

    def exact_at(nodes: np.ndarray) -> np.ndarray:
        return exact(among[pending], (centre[pending] + radius[pending] * nodes)[..., None])

    first = exact_at(np.append(FRESH_POINTS, _rule(degrees[0])[0]))
    at_fresh, values = np.split(first, [len(FRESH_POINTS)], axis=1)
    for degree in degrees:
        nodes, to_coefficients = _rule(degree)
        if degree > degrees[0]:
            values = np.insert(values, range(1, values.shape[1]), exact_at(nodes[1::2]), axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            top = values.max(1, keepdims=True)
            series = (values - top) @ to_coefficients
            good = abs(series[:, -degree // 4 :]).sum(1) < TOLERANCE / 8
            misses = series @ _at_fresh_points(degree) - (at_fresh[pending] - top)
            good &= abs(misses).max(1) < TOLERANCE / 2
        coefficients[pending[good], : degree + 1], reached[pending[good]] = series[good], degree
        pending, values = pending[~good], values[~good]
        if not len(pending):
            break

    def surrogate(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
        result, tables = np.empty(points.shape[:2]), np.searchsorted(among, tables)
        for degree in set(reached[tables].tolist()):
            of_degree = reached[tables] == degree
            chosen = tables[of_degree]
            if degree:
                scaled = (points[of_degree, :, 0] - centre[chosen]) / radius[chosen]
                series = coefficients[chosen, : degree + 1].T[..., None]
                result[of_degree] = chebyshev.chebval(scaled, series, tensor=False)
            else:
                result[of_degree] = exact(among[chosen], points[of_degree])
        return result

    return surrogate, reached > 0
