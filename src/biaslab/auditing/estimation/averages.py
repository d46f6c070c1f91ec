"""The regression's predictions averaged over the people: effects, the gap's parts, error rates."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from biaslab._core.types import Array, Values
from biaslab.estimands import comparisons
from biaslab.inference.target import pointwise, scoring
from biaslab.inference.target.posterior import ONLY_TABLE, TILE_ROWS
from biaslab.inference.target.rows import Tiles
from biaslab.models.process import Process
from biaslab.models.regression.group_effects import by_row
from biaslab.models.regression.model import Regression

from .regression import Coefficients, Draws, against_reference, rows_of
from .sampling.domain import Domain, on_odds_scale
from .sampling.linearisation import Coupling

DRAWS_PER_JOB = 40
# Everybody's rate is a smooth function of gamma, so for many groups it is interpolated.
NODES = chebyshev.chebpts1(32)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))


class Shares(NamedTuple):
    """Expected shares of each group's people, as (chains, draws, groups)."""

    cases: np.ndarray
    false_positives: np.ndarray
    false_negatives: np.ndarray

    @property
    def label_errors(self) -> Draws:
        def part(some: np.ndarray, whole: np.ndarray) -> np.ndarray:
            return np.minimum(some / np.maximum(whole, 1e-300), 1)

        return {
            comparisons.FROM_ERRORS: against_reference(self.false_positives - self.false_negatives),
            comparisons.TRUE_RATE: self.cases,
            comparisons.FALSELY_RECORDED: part(self.false_positives, 1 - self.cases),
            comparisons.UNRECORDED: part(self.false_negatives, self.cases),
        }


def averages(
    coefficients: Coefficients, X: np.ndarray, domain: Domain, coupling: Coupling | None, seed: int
) -> tuple[Draws, Shares]:
    """With the error of having sampled these people, which the coefficients' draws leave out."""
    (regression, thetas), groups, rows = coefficients, domain.groups, domain.among
    leading, flat = thetas.shape[:2], thetas.reshape(-1, thetas.shape[-1])
    columns = {"group": domain.group, "X": X}
    tiles = Tiles.of(rows_of(columns, domain), TILE_ROWS, ["group"])
    (sums,) = scoring.score(_kernel(regression), tiles, ONLY_TABLE, flat[None], np.zeros(1))
    total = np.where(domain.total > 0, domain.total, np.nan)
    shares = (sums[:, : 4 * groups].reshape(-1, 4, groups) / total).clip(0, 1).swapaxes(0, 1)
    everyone = shares[0]
    if regression.covariates:
        gamma, centre = coefficients.gamma.reshape(-1, groups), flat.mean(0, keepdims=True)
        everyone = _at_each_gamma(sums[:, 4 * groups :] / domain.total.sum(), gamma)
        generator = np.random.default_rng([seed, 1])
        found = pointwise.over_rows(
            _by_row(regression), regression.process, centre, columns, generator
        )
        own, as_member = found["own"][0].T, found["as_member"][0]
        as_member -= np.average(as_member, 0, domain.survey.weights * rows)
        influences = [*map(domain.influence, own), as_member * rows[:, None] / domain.total.sum()]
        *errors, at_nodes = domain.errors(influences, coupling, generator, len(flat))
        shares = on_odds_scale(
            shares, np.array(errors), np.array([*map(domain.mean, own)])[:, None]
        )
        everyone = everyone + _at_each_gamma(at_nodes, gamma.mean(0, keepdims=True))

    cases, as_reference, raised, lowered = shares.reshape(4, *leading, groups)
    parts = {
        comparisons.EFFECT: against_reference(everyone.reshape(*leading, groups)).clip(-1, 1),
        comparisons.FROM_COVARIATES: against_reference(as_reference),
        comparisons.DIRECT: (cases - as_reference) * (np.arange(groups) > 0),
    }
    return parts, Shares(cases, raised, lowered)


def _gammas_to_try(regression: Regression, gamma: Array) -> Array:
    """The reference's comes first."""
    if not regression.covariates:
        return gamma[:1]
    if len(gamma) <= len(NODES):
        return gamma
    nodes = gamma.min() + jnp.ptp(gamma) * (NODES.astype(gamma.dtype) + 1) / 2
    return jnp.concatenate([gamma[:1], nodes])


def _at_each_gamma(tried: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    if gamma.shape[1] <= len(NODES):
        return tried
    places = 2 * (gamma - gamma.min(1, keepdims=True)) / np.ptp(gamma, axis=1, keepdims=True) - 1
    return chebyshev.chebval(places, (TO_SERIES @ tried[:, 1:].T)[..., None], tensor=False)


def _predictions(
    regression: Regression, theta: Values, columns: Values
) -> tuple[list[Array], Array]:
    """Each row's chances, and its chance of being a case at each gamma that is tried.

    They are those of being a case, a case in the reference, a false positive and a false negative.
    """
    group, X, groups = columns["group"], columns["X"], regression.effects.groups
    baseline, gamma = regression.baseline(theta, X), jnp.pad(theta["gamma"], (1, 0))
    as_member = regression.family.mean(baseline + _gammas_to_try(regression, gamma)[:, None])
    if regression.covariates and groups <= len(NODES):
        cases = as_member[0]
        for at in range(1, groups):
            cases = jnp.where(group == at, as_member[at], cases)
    else:
        cases = regression.family.mean(baseline + by_row(gamma, group))
    raised, lowered = regression.measurement.row_rates(theta, groups, group, X) or (0.0, 0.0)
    return [cases, as_member[0], (1 - cases) * raised, cases * lowered], as_member


@functools.lru_cache(maxsize=32)
def _by_row(regression: Regression) -> pointwise.RowFunction:
    def by_row(process: Process, theta: Values, columns: Values, key: jax.Array) -> Values:
        own, as_member = _predictions(regression, theta, columns)
        return {"own": jnp.stack(own, 1), "as_member": as_member.T}

    return by_row


@functools.lru_cache(maxsize=32)
def _kernel(regression: Regression) -> scoring.Kernel:
    """The first predictions summed by group, and the second over everybody."""
    groups = regression.effects.groups

    def term(theta: Values, columns: Values, weights: Array) -> Array:
        own, as_member = _predictions(regression, theta, columns)
        members = (columns["group"][:, None] == jnp.arange(groups)) * weights[:, None]
        sums = [row @ members for row in own[: 4 if regression.measurement.rates(groups) else 2]]
        return jnp.concatenate([*sums, jnp.zeros((4 - len(sums)) * groups), as_member @ weights])

    tried = min(groups, len(NODES) + 1) if regression.covariates else 1
    return scoring.summing(
        lambda theta, _: (0.0, regression.process.unpack(theta)),
        term,
        DRAWS_PER_JOB,
        (4 * groups + tried,),
        single=True,
    )
