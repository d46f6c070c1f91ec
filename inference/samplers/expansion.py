"""Scoring many points of a regression on many rows, by a cubic expansion at its mode.

A row whose score barely moves across the posterior is as good as cubic in it, and all such rows
add up to one polynomial. The others, such as those of a rare level, are scored as they are. The
sum is used only if it agrees with the model on all the rows, at some of the points to be scored.
"""

import operator
from typing import NamedTuple

import jax
import numpy as np

from biaslab.inference.density.design import DesignMatrix, summed_over_chunks
from biaslab.inference.density.glm import GLM, Curvature
from biaslab.inference.density.posterior import Posterior, agree

from .modes.newton import Mode
from .requests import on_all_rows

LEAST_ROWS = 1500  # fewer are as quick to score
MOST_COVARIATES = 100  # the polynomial's cost grows as their cube
BUDGET = 0.1  # for the rows' fourth-order terms together, which keeps the error near 0.003
# A row's third-order term is about a tenth of its weight times its score's sd cubed, and sampling
# those terms may add this much error.
THIRD_ORDER_SIZE, SAMPLING_ERROR = 0.1, 0.0007
LEAST_SAMPLE = 4096  # rows, which cost far less than a failed check
OUTER_SHARES = (0, 0.01, 0.04, 0.12)
MOST_KEPT = 0.7  # the share of the rows that may stay as they are
RANDOM_CHECKS, EXTREME_CHECKS = 5, 3


class ThirdOrder(NamedTuple):
    """Third derivatives in the design's coefficients.

    `of_cells` has those in one cell's thrice, and in it twice and a covariate's once. `of_pairs`
    has those in any coefficient and each pair of covariates'.
    """

    to_coefficients: np.ndarray
    of_cells: np.ndarray
    of_pairs: np.ndarray

    @classmethod
    def of(cls, glm: GLM, centre: np.ndarray) -> "ThirdOrder":
        def of_chunk(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            chunk = glm.take(rows)
            return _third_moments(chunk.design, chunk.terms_at(centre).third)

        return cls(glm.to_coefficients, *summed_over_chunks(of_chunk, len(glm.weights), 4096))

    def at(self, steps: np.ndarray) -> np.ndarray:
        """The term for each step from the centre."""
        levels, slopes = np.split(self.to_coefficients.T @ steps.T, [len(self.of_cells)])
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
        of_pairs.append(np.vstack([indicators.dot(pairs), columns.dot(pairs)]))
    return np.column_stack([by_cell, indicators @ weighted.T]), np.hstack(of_pairs)


class Expansion(NamedTuple):
    """A cubic around `centre`, and the posterior of the rows that are `kept` out of it, if any."""

    posterior: Posterior
    centre: np.ndarray
    quadratic: Curvature
    third_order: ThirdOrder
    kept: Posterior | None

    @classmethod
    def of(cls, posterior: Posterior, mode: Mode) -> "Expansion | None":
        """None where it would not help."""
        glm = posterior.glm
        if not (glm and mode.nearby):
            return None
        if len(glm.weights) < LEAST_ROWS or glm.design.X.shape[1] > MOST_COVARIATES:
            return None
        variances = glm.score_variances(mode.axes)
        is_kept = _largest(glm.weights * variances**2)
        if is_kept.mean() > MOST_KEPT:
            return None
        (centre, quadratic), kept = mode.nearby, None
        if is_kept.any():
            kept = posterior.with_rows(posterior.rows.where(is_kept))
            of_kept = glm.take(np.flatnonzero(is_kept)).curvature(centre)
            quadratic = jax.tree.map(operator.sub, quadratic, of_kept)
        sample = _third_order_sample(glm, glm.weights * variances * np.sqrt(variances) * ~is_kept)
        return cls(posterior, centre, quadratic, ThirdOrder.of(sample, centre), kept)

    def _up_to_second_order(self, points: np.ndarray) -> np.ndarray:
        values = self.quadratic.extrapolated(points - self.centre)
        return values + on_all_rows(self.kept, points) if self.kept else values

    def unchecked(self, points: np.ndarray) -> np.ndarray:
        return self._up_to_second_order(points) + self.third_order.at(points - self.centre)

    def checked(self, points: np.ndarray) -> np.ndarray | None:
        """The log posterior at points in a random order, or None if the expansion is too rough.

        The check takes the first few points, and those where the third-order term is largest.
        While that fails, ever more such points are scored on the rows instead.
        """
        third_order = self.third_order.at(points - self.centre)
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


def _largest(remainders: np.ndarray) -> np.ndarray:
    """The rows without which the rest are within the budget."""
    if remainders.sum() < 1.01 * BUDGET:
        return np.zeros(len(remainders), bool)
    ordered = np.sort(remainders)
    return remainders >= ordered[np.searchsorted(ordered.cumsum(), BUDGET)]


def _third_order_sample(glm: GLM, sizes: np.ndarray) -> GLM:
    """Rows in proportion to their terms' sizes. The more rows there are, the fewer are needed."""
    total = max(sizes.sum(), 1e-300)
    chances = sizes / total * max((total * THIRD_ORDER_SIZE / SAMPLING_ERROR) ** 2, LEAST_SAMPLE)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return glm.take(rows).reweighted(1 / np.minimum(chances[rows], 1))
