"""A posterior whose parameters reach each row only through its linear score.

Its gradient and curvature then take one pass over the rows, where differences of gradients take
one for each parameter. They guide the samplers, which the model's own density still decides for.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.runtime import compiled
from biaslab._core.types import Array
from biaslab.models.distributions.label_derivatives import log_prob_and_derivatives
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import PooledEffects
from biaslab.models.regression.model import Regression, RegressionProcess

from .design import DesignMatrix, summed_over_chunks
from .log_density import log_prior
from .model import Model
from .rows import Rows


class Curvature(NamedTuple):
    """The log density at a point, its gradient, and its Hessian negated."""

    height: float
    gradient: np.ndarray
    precision: np.ndarray

    def extrapolated(self, steps: np.ndarray) -> np.ndarray:
        """The log density at these steps from the point, to second order."""
        return self.height + ((self.gradient - steps @ self.precision / 2) * steps).sum(-1)


class RowTerms(NamedTuple):
    """Each row's weighted log likelihood, and its derivatives with respect to the score."""

    value: np.ndarray
    first: np.ndarray
    second: np.ndarray
    third: np.ndarray


@dataclass(frozen=True, eq=False)
class GLM:
    """A point times `to_coefficients` gives the design's. The `prior` is normal, and given at 0.

    `error_rates` holds each cell's false-positive rate, and in a second row its false-negative.
    """

    link: str
    design: DesignMatrix
    labels: np.ndarray
    weights: np.ndarray
    error_rates: np.ndarray
    to_coefficients: np.ndarray
    prior: Curvature

    def take(self, rows: slice | np.ndarray) -> "GLM":
        design = self.design.take(rows)
        return replace(self, design=design, labels=self.labels[rows], weights=self.weights[rows])

    def reweighted(self, factor: np.ndarray | float) -> "GLM":
        return replace(self, weights=self.weights * factor)

    def terms(self, scores: np.ndarray) -> RowTerms:
        rates = self.error_rates.take(self.design.cell, 1) if self.error_rates.any() else (0.0, 0.0)
        terms = log_prob_and_derivatives(self.link, scores, self.labels, *rates)
        return RowTerms(*(term * self.weights for term in terms))

    def terms_at(self, point: np.ndarray) -> RowTerms:
        return self.terms(self.design.scores(point @ self.to_coefficients))

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        return self.prior.extrapolated(points)

    def sums(self, terms: RowTerms) -> Curvature:
        """Of the log likelihood, in the design's coefficients."""
        design = self.design
        return Curvature(terms.value.sum(), design.totals(terms.first), design.gram(-terms.second))

    def with_prior(self, point: np.ndarray, likelihood: Curvature) -> Curvature:
        mapping, prior = self.to_coefficients, self.prior
        return Curvature(
            likelihood.height + self.log_prior(point),
            mapping @ likelihood.gradient + prior.gradient - prior.precision @ point,
            mapping @ likelihood.precision @ mapping.T + prior.precision,
        )

    def curvature(self, point: np.ndarray) -> Curvature:
        """Of the log posterior."""

        def of_chunk(rows: slice) -> Curvature:
            chunk = self.take(rows)
            return chunk.sums(chunk.terms_at(point))

        return self.with_prior(point, summed_over_chunks(of_chunk, len(self.weights)))

    def gradient(self, point: np.ndarray) -> np.ndarray:
        def of_chunk(rows: slice) -> np.ndarray:
            chunk = self.take(rows)
            return chunk.design.totals(chunk.terms_at(point).first)

        of_rows = self.to_coefficients @ summed_over_chunks(of_chunk, len(self.weights))
        return of_rows + self.prior.gradient - self.prior.precision @ point

    def skew_shift(self, point: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """About how far the mean lies from the mode: Newton's step on the averaged log density."""
        spreads = np.sqrt(self.score_variances(axes))

        def of_chunk(rows: slice) -> np.ndarray:
            chunk = self.take(rows)
            scores = chunk.design.scores(point @ self.to_coefficients)
            up, down, here = (chunk.terms(scores + z * spreads[rows]).first for z in (1, -1, 0))
            return chunk.design.totals((up + down) / 2 - here)

        pull = self.to_coefficients @ summed_over_chunks(of_chunk, len(self.weights))
        return axes @ (axes.T @ pull)

    def score_variances(self, axes: np.ndarray) -> np.ndarray:
        """Of each row's score, where points are normal with these axes as columns."""
        roots = axes.T @ self.to_coefficients
        return self.design.variances(roots.T @ roots)


def as_glm(model: Model, fixed: np.ndarray, rows: Rows) -> GLM | None:
    """The posterior in this form, if it is a binary regression's with no error rate to learn."""
    process = model.process
    if not isinstance(process, RegressionProcess) or model.priors or rows.tables > 1:
        return None
    regression = process.regression
    effects, measurement = regression.effects, regression.measurement
    rates = {rate.site for rate in measurement.rates(regression.groups)}
    if (
        not isinstance(regression.family, Binary)
        or isinstance(effects, PooledEffects)
        or measurement.columns
        or {*model.free} != process.parameters.keys() - rates
    ):
        return None
    prior, to_coefficients, by_group = _structure_kernel(model, regression)(fixed)
    cell = np.asarray(rows.columns["group"], np.intp)
    return GLM(
        regression.family.link,
        DesignMatrix(cell, effects.groups, rows.columns["X"].astype(float, copy=False)),
        rows.columns["Y"],
        rows.weights,
        np.tile(by_group, regression.sections),
        to_coefficients,
        prior,
    )


@functools.lru_cache(maxsize=64)
def _structure_kernel(
    model: Model, regression: Regression
) -> Callable[[np.ndarray], tuple[Curvature, np.ndarray, np.ndarray]]:
    effects, groups = regression.effects, regression.groups
    assert not isinstance(effects, PooledEffects)

    def coefficients(point: Array) -> Array:
        theta = model.split_point(point)
        return jnp.concatenate([theta["intercept"] + effects.by_group(theta), theta["beta"]])

    def structure(held: Array) -> tuple[Curvature, Array, Array]:
        def prior(point: Array) -> Array:
            return log_prior(model, point, held)[1]

        origin, axes = jnp.zeros(model.size), jnp.eye(model.size)
        (height, gradient), along = jax.linearize(jax.value_and_grad(prior), origin)
        no_covariates = jnp.zeros((groups, regression.covariates))
        rates = regression.measurement.row_rates(
            model.process.unpack(held), groups, jnp.arange(groups), no_covariates
        )
        return (
            Curvature(height, gradient, -jax.vmap(along)(axes)[1]),
            jax.vmap(coefficients)(axes),
            jnp.stack(rates) if rates else jnp.zeros((2, groups)),
        )

    return compiled(structure)
