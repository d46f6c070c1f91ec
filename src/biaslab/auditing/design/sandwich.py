"""Giving a weighted posterior the spread of its sampling design (Williams and Savitsky, 2021).

The draws are moved linearly, so that they keep their shape and take the sandwich covariance. What
the prior knows, or the model of rows that show nothing (no false positive, say), is kept too.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.types import Array, Values
from biaslab.inference import (
    Posterior,
    Rows,
    over_rows,
    row_log_likelihood,
    search_modes,
    unconstrain,
)
from biaslab.models.process import Process
from biaslab.models.regression.model import PooledProcess

from .domain import Domain
from .linearisation import Coupling, as_if_independent, positive_part, unseen_covariance

NUDGE = 1e-3  # standard deviations
FEWEST_TO_SET_THE_SCALE, MOST_SCALING = 10, 8
LEAST_PEOPLE = 8  # over the effective size, the least design effect, as when pairs always agree


def _row_gradients(process: Process, values: Values, columns: Values, key: jax.Array) -> Values:
    def gradient(row: Values) -> Array:
        alone = jax.tree.map(lambda value: value[None], row)
        gradients = jax.grad(lambda theta: row_log_likelihood(process, theta, alone)[0])(values)
        return jnp.concatenate([gradients[name].ravel() for name in process.parameters])

    return {"gradient": jax.vmap(gradient)(columns)}


def row_gradients(
    process: Process, theta: np.ndarray, columns: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The gradient of each row's log likelihood, as (rows, parameters)."""
    generator = np.random.default_rng(0)
    return over_rows(_row_gradients, process, theta[None], columns, generator)["gradient"][0]


def rescaled(
    deviations: np.ndarray, influence: np.ndarray, expected: np.ndarray, domain: Domain
) -> Coupling:
    """Rescale the draws' deviations from their mean to the design's sandwich covariance.

    All are in coordinates where the posterior is about standard normal. `expected` is the
    covariance that the model and prior give for independent people.
    """
    unseen = unseen_covariance(domain.survey, influence, expected)
    least = np.eye(len(expected)) * LEAST_PEOPLE / max(domain.size.sum(), 10 * LEAST_PEOPLE)
    covariance = domain.covariance(influence) + unseen
    covariance += positive_part(least - covariance)
    weighted = influence * domain.survey.weight[:, None]
    return Coupling(weighted, deviations @ positive_part(covariance, 0.5), covariance)


def for_weak_priors(domain: Domain) -> Domain:
    """Scale the weights up until even an oversampled group counts as its effective size.

    Were it to count as less, its priors would pull as they do on a far smaller group.
    """
    overall = domain.overall_size_factor
    large = domain.size >= FEWEST_TO_SET_THE_SCALE
    factor = (domain.size[large] / domain.total[large]).max(initial=overall)
    return domain.reweighted(min(factor, MOST_SCALING * overall))


def with_design(
    posterior: Posterior, draws: np.ndarray, columns: Mapping[str, np.ndarray], domain: Domain
) -> tuple[np.ndarray, Coupling]:
    """`columns` are the rows of the domain's survey, before any were merged."""
    model, fixed, survey = posterior.model, posterior.fixed, domain.survey
    mode = search_modes(posterior)[0].modes[0]
    nudged = mode.point + NUDGE * np.vstack([0 * mode.point, mode.axes.T])
    thetas = model.with_fixed(posterior.constrain(nudged), fixed)
    slopes = ((thetas[1:] - thetas[0]) / NUDGE)[:, model.free_index]
    influence = row_gradients(model.process, thetas[0], columns)[:, model.free_index] @ slopes.T

    twice_weighted = posterior.with_rows(Rows.of(columns, survey.weights * survey.weight))
    _, gradients = twice_weighted.value_and_gradient(nudged)
    expected = (gradients[0] - gradients[1:]) @ mode.axes / NUDGE

    points = unconstrain(model, model.with_fixed(draws, fixed))
    centre = points.mean(0)
    deviations = np.linalg.solve(mode.axes, (points - centre).T).T
    coupling = rescaled(deviations, influence, expected, domain)
    moved = posterior.constrain(centre + coupling.deviations @ mode.axes.T)
    return moved.reshape(draws.shape), coupling


def for_pooling(domain: Domain, outcome: np.ndarray) -> Domain:
    """Scale each group's weights to add up to its effective size.

    How far a group is pooled must follow how much it really tells, so clusters lower that size too.
    """
    scaled = domain.reweighted(domain.to_effective_size)
    survey = scaled.survey
    if survey.cluster is None or not scaled.size.any():
        return scaled
    influence, shares = scaled.influence(outcome), scaled.size / scaled.size.sum()
    from_overall = np.eye(domain.groups) - shares
    clustered, independent = (
        shares @ (from_overall @ matrix * from_overall).sum(1)
        for matrix in (scaled.covariance(influence), as_if_independent(survey, [influence]))
    )
    return scaled.reweighted(1 / max(clustered / (independent or np.inf), 1))


def pooled_with_design(
    posterior: Posterior,
    draws: np.ndarray,
    columns: Mapping[str, np.ndarray],
    domain: Domain,
    lowered_by: float,
) -> tuple[np.ndarray, Coupling]:
    """A hierarchy has no useful mode, so the covariance of its draws stands in for the curvature.

    Only the groups' levels and the parameters outside the hierarchy are moved.
    """
    process = posterior.model.process
    assert isinstance(process, PooledProcess)
    thetas = draws.reshape(-1, draws.shape[-1]).copy()
    values, first = process.unpack(thetas), process.slices["effect"].stop - domain.groups
    levels = values["intercept"][:, None] + process.effects.by_group(values)
    points = np.hstack([levels, thetas[:, first + domain.groups :]])
    axes = np.linalg.cholesky(np.cov(points.T))
    influence = row_gradients(process, thetas.mean(0), columns)[:, first:] @ axes
    deviations = np.linalg.solve(axes, (points - points.mean(0)).T).T
    # Weights that were lowered for clusters leave this much less for independent people to show.
    expected = np.eye(len(axes)) - (lowered_by - 1) * as_if_independent(domain.survey, [influence])
    coupling = rescaled(deviations, influence, expected, domain)
    thetas[:, first:] += (coupling.deviations - deviations) @ axes.T
    return thetas.reshape(draws.shape), coupling
