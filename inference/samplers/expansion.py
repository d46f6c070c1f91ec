"""Scoring many points of a regression on many rows, by a cubic expansion at its mode.

A row whose score barely moves across the posterior is as good as cubic in it, and all such rows
add up to one polynomial. The others, such as those of a rare level, are scored as they are. The
sum is used only if it agrees with the model on all the rows, at some of the points to be scored.
"""

from typing import NamedTuple

import numpy as np

from biaslab.inference.target.design import DesignMatrix, summed_over_chunks
from biaslab.inference.target.glm import GLM, Curvature
from biaslab.inference.target.posterior import Posterior, agree

from .modes.newton import Mode
from .requests import on_all_rows

LEAST_ROWS = 1500  # fewer are as quick to score
MOST_COVARIATES = 100  # the polynomial's cost grows as their cube
BUDGET = 0.1  # for the rows' fourth-order terms together, which keeps the error near 0.003
OUTER_SHARES = (0, 0.01, 0.04, 0.12)
MOST_KEPT = 0.7  # the share of the rows that may stay as they are
RANDOM_CHECKS, EXTREME_CHECKS = 5, 3


class Cubic(NamedTuple):
    """Some rows' log likelihood and the log prior, around `centre`.

    The third derivatives are in the design's coefficients: `of_cells` has those in one cell's
    thrice, and in it twice and a covariate's once; `of_pairs` those in any coefficient and each
    pair of covariates'.
    """

    centre: np.ndarray
    quadratic: Curvature
    to_coefficients: np.ndarray
    of_cells: np.ndarray
    of_pairs: np.ndarray

    @classmethod
    def of(cls, glm: GLM, centre: np.ndarray) -> "Cubic":
        def of_chunk(rows: slice) -> tuple[Curvature, np.ndarray, np.ndarray]:
            chunk = glm.take(rows)
            terms = chunk.terms_at(centre)
            return (chunk.sums(terms), *_third_moments(chunk.design, terms.third))

        sums, of_cells, of_pairs = summed_over_chunks(of_chunk, len(glm.weights))
        quadratic = glm.with_prior(centre, sums)
        return cls(centre, quadratic, glm.to_coefficients, of_cells, of_pairs)

    def third_order(self, points: np.ndarray) -> np.ndarray:
        steps = self.to_coefficients.T @ (points - self.centre).T
        levels, slopes = np.split(steps, [len(self.of_cells)])
        of_cells = self.of_cells[:, :1] * levels + 3 * self.of_cells[:, 1:] @ slopes
        total, either, start = (levels**2 * of_cells).sum(0), np.vstack([3 * levels, slopes]), 0
        for column, slope in enumerate(slopes):
            others = 2 * slopes[column:]  # a pair of different covariates comes in both orders
            others[0] = slope
            pairs = self.of_pairs[:, start : (start := start + len(others))]
            total += slope * np.einsum("ij,ij->j", pairs.T @ either, others)
        return total / 6


def _third_moments(design: DesignMatrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In single precision, which is ample for a term so small."""
    design = design._replace(X=design.X.astype(np.float32, order="F"))
    columns, indicators = design.X.T, design.indicators()
    weighted = columns * weights.astype(np.float32)
    by_cell = np.bincount(design.cell, weights, design.cells)
    of_pairs = [np.empty((design.width, 0))]
    for column, values in enumerate(weighted):
        pairs = (columns[column:] * values).T
        of_pairs.append(np.vstack([indicators @ pairs, columns @ pairs]))
    return np.column_stack([by_cell, indicators @ weighted.T]), np.hstack(of_pairs)


class Expansion(NamedTuple):
    """A cubic, and the posterior of the rows that are `kept` out of it, if any are."""

    posterior: Posterior
    cubic: Cubic
    kept: Posterior | None

    @classmethod
    def of(cls, posterior: Posterior, mode: Mode) -> "Expansion | None":
        """None where it would not help."""
        glm = posterior.glm
        if not glm or len(glm.weights) < LEAST_ROWS or glm.design.X.shape[1] > MOST_COVARIATES:
            return None
        remainders = glm.weights * glm.score_variances(mode.axes) ** 2
        if remainders.sum() < 1.01 * BUDGET:
            return cls(posterior, Cubic.of(glm, mode.point), None)
        ordered = np.sort(remainders)
        kept = remainders >= ordered[np.searchsorted(ordered.cumsum(), BUDGET)]
        if kept.mean() > MOST_KEPT:
            return None
        cubic = Cubic.of(glm.reweighted(~kept), mode.point)
        return cls(posterior, cubic, posterior.with_rows(posterior.rows.where(kept)))

    def _up_to_second_order(self, points: np.ndarray) -> np.ndarray:
        values = self.cubic.quadratic.extrapolated(points - self.cubic.centre)
        if self.kept and self.kept.glm:
            values += on_all_rows(self.kept, points) - self.kept.glm.log_prior(points)
        return values

    def unchecked(self, points: np.ndarray) -> np.ndarray:
        return self._up_to_second_order(points) + self.cubic.third_order(points)

    def checked(self, points: np.ndarray) -> np.ndarray | None:
        """The log posterior at points in a random order, or None if the expansion is too rough.

        The check takes the first few points, and those where the third-order term is largest.
        While that fails, ever more such points are scored on the rows instead.
        """
        third_order = self.cubic.third_order(points)
        values = self._up_to_second_order(points) + third_order
        ranked = np.argsort(-abs(third_order))
        for share in OUTER_SHARES:
            outer, inner = np.split(ranked, [int(share * len(points))])
            checks = np.append(inner[:EXTREME_CHECKS], np.sort(inner)[:RANDOM_CHECKS])
            exact = self.posterior.exact_log_density(points[checks])
            if agree(values[checks], exact, -np.inf):
                if len(outer):
                    level = np.mean((values[checks] - exact)[EXTREME_CHECKS:])
                    values[outer] = level + self.posterior.exact_log_density(points[outer])
                return values
        return None
