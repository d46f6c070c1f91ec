"""Scoring a cloud of points on many rows, by a polynomial through some of them.

With many rows the log likelihood is close to a polynomial around each mode. That is fitted by
least squares, and used only if it agrees with the rows at points that it was not fitted to.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import TOLERANCE, agree

from .requests import DOUBLE_POINTS_PER_JOB, ScoreRequest, Scores, Steps

LEAST_ROWS = 4096  # fewer are as quick to score
DEGREES = (2, 3, 4)
MOST_TERMS = 500
CHECKS = 2 * DOUBLE_POINTS_PER_JOB
OUTER_SHARE = 0.02  # the farthest points are scored on the rows, since polynomials stray there


class Accuracy(NamedTuple):
    """How far the error may vary, and whether the check is against double precision."""

    tolerance: float
    exact: bool = False


EXACT = Accuracy(TOLERANCE, exact=True)


def score(
    request: ScoreRequest, clusters: np.ndarray, accuracy: Accuracy, generator: np.random.Generator
) -> Steps[Scores]:
    """`clusters` labels each point with the mode that it was drawn around."""
    if request.rows < LEAST_ROWS:
        return (yield request)
    log_prior, log_likelihood = yield request._replace(rows=0)
    for label in np.unique(clusters):
        members = generator.permutation(np.flatnonzero(clusters == label))
        around_mode = request._replace(points=request.points[members])
        log_likelihood[members] = yield from _one_mode(around_mode, accuracy)
    return Scores(log_prior, log_likelihood)


def _on_rows(request: ScoreRequest, chosen: np.ndarray) -> Steps[np.ndarray]:
    return (yield request._replace(points=request.points[chosen])).log_likelihood


def _one_mode(request: ScoreRequest, accuracy: Accuracy) -> Steps[np.ndarray]:
    count, size = request.points.shape
    values = np.full(count, np.nan)
    sizes = {degree: math.comb(size + degree, degree) for degree in DEGREES}
    degrees = [k for k, terms in sizes.items() if terms <= min(MOST_TERMS, count // 4 - CHECKS)]
    if degrees:
        whitened = _whitened(request.points)
        radii = np.einsum("ij,ij->i", whitened, whitened)
        inner = np.flatnonzero(radii <= np.quantile(radii, 1 - OUTER_SHARE))
        checked, rest = inner[:CHECKS], inner[CHECKS:]
        # Least squares is decided by its outer points, so they are taken more often than by chance.
        rest = rest[np.argsort(np.arange(1, len(rest) + 1) / (size + radii[rest]) ** 2)]
        truth = yield from _on_rows(request, checked)
        for degree in degrees if np.isfinite(truth).all() else ():
            fitted = rest[: 2 * sizes[degree] + 8]
            new = fitted[np.isnan(values[fitted])]
            values[new] = yield from _on_rows(request, new)
            if not np.isfinite(values[fitted]).all():
                break
            level, terms = values[fitted].mean(), _monomials(whitened[fitted], degree)
            normal = terms @ terms.T + 1e-9 * np.eye(len(terms))
            coefficients = np.linalg.solve(normal, terms @ (values[fitted] - level))
            guess = level + coefficients @ _monomials(whitened[checked], degree)
            if accuracy.exact and request.single and agree(guess, truth, -np.inf):
                # Only now, since double precision needs a compilation of its own.
                truth = yield from _on_rows(request._replace(single=False), checked)
            if agree(guess, truth, -np.inf, accuracy.tolerance):
                values[inner] = level + coefficients @ _monomials(whitened[inner], degree)
                break
    remaining = np.flatnonzero(np.isnan(values))
    values[remaining] = yield from _on_rows(request, remaining)
    return values


def _whitened(points: np.ndarray) -> np.ndarray:
    offsets = points - points.mean(0)
    offsets /= offsets.std(0)
    variances, directions = np.linalg.eigh(offsets.T @ offsets / len(points))
    return offsets @ (directions / np.sqrt(np.maximum(variances, 1e-14)))


def _monomials(points: np.ndarray, degree: int) -> np.ndarray:
    """Every product of up to `degree` coordinates, as (terms, points)."""
    coordinates = np.ascontiguousarray(points.T)
    products: dict[tuple[int, ...], np.ndarray] = {(): np.ones(len(points))}
    for power in range(1, degree + 1):
        for axes in itertools.combinations_with_replacement(range(len(coordinates)), power):
            products[axes] = products[axes[:-1]] * coordinates[axes[-1]]
    return np.array(list(products.values()))
