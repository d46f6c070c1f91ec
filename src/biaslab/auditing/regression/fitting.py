"""Fitting an audit's regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab._core.types import Values
from biaslab.auditing.data.people import People
from biaslab.auditing.design import sandwich
from biaslab.auditing.design.domain import Domain, contrasts
from biaslab.auditing.design.few_clusters import FewClusters
from biaslab.auditing.design.linearisation import Coupling
from biaslab.auditing.regression.noise import Noise
from biaslab.estimands.comparisons import Estimand
from biaslab.inference import engine
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.rows import Rows
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import Effort
from biaslab.models.regression.families import Binary, Numeric
from biaslab.models.regression.group_effects import FreeEffects, PooledEffects
from biaslab.models.regression.measurement import Verified
from biaslab.models.regression.model import Regression

# Each quantity's draws, as (chains, draws, groups), with the reference first.
Draws = dict[Estimand, np.ndarray]
Columns = dict[str, np.ndarray]


class Method(NamedTuple):
    """How an audit's regressions are fitted and summarised."""

    link: str
    noise: Noise
    effort: Effort
    seed: int
    prob: float


class Coefficients(NamedTuple):
    """Draws of a regression with a plain gamma for each group, a row for each draw."""

    regression: Regression
    thetas: np.ndarray

    @classmethod
    def of(cls, regression: Regression, values: Mapping[str, np.ndarray]) -> "Coefficients":
        """From draws by name, as (chains, draws, ...)."""
        regression = replace(regression, effects=FreeEffects(regression.effects.groups))
        leading = values["intercept"].shape
        parts = [
            values[name].reshape(*leading, place.stop - place.start)
            for name, place in regression.process.slices.items()
        ]
        return cls(regression, np.concatenate(parts, -1))

    @property
    def values(self) -> dict[str, np.ndarray]:
        return self.regression.process.unpack(self.thetas)

    @property
    def gamma(self) -> np.ndarray:
        return with_reference(self.values["gamma"])

    @property
    def levels_and_slopes(self) -> np.ndarray:
        """The coefficients of a `DesignMatrix` with a cell for each group."""
        values = self.values
        return np.concatenate([values["intercept"][..., None] + self.gamma, values["beta"]], -1)


class Fitted(NamedTuple):
    """A regression with its posterior and the draws from it.

    Under a sampling design the draws are rescaled, and `coupling` says how the sampling errors of
    other estimates are correlated with them.
    """

    regression: Regression
    posterior: Posterior
    sample: Sample
    coupling: Coupling | None = None

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Every parameter, fixed or free."""
        model, draws = self.posterior.model, self.sample.draws
        thetas = model.with_fixed(draws, self.posterior.fixed)
        return model.process.unpack(thetas.reshape(*draws.shape[:2], -1))

    @property
    def coefficients(self) -> Coefficients:
        values, effects = self.draws, self.regression.effects
        if isinstance(effects, PooledEffects):
            levels = np.asarray(effects.by_group(values))
            values["intercept"] = values["intercept"] + levels[..., 0]
            values["gamma"] = against_reference(levels)[..., 1:]
        return Coefficients.of(self.regression, values)


def all_converged(fits: Mapping[str, Fitted]) -> bool:
    return all(fit.sample.converged for fit in fits.values())


def regression_for(people: People, link: str, noise: Noise) -> Regression:
    pooled = people.levels_by_group
    return Regression(
        Numeric(by_group=not pooled) if people.amount else Binary(link),
        PooledEffects(pooled) if pooled else FreeEffects(len(people.levels)),
        len(people.design.names),
        noise.measurement,
    )


class Standardisation(NamedTuple):
    """A numeric outcome is fitted after subtracting `centre` and dividing by `scale`."""

    centre: float
    scale: float


def standardisation(people: People) -> Standardisation:
    values, weights = people.outcome.values, people.survey.weights
    mean, largest = np.average(values, weights=weights), abs(values).max()
    # Dividing by the largest value first keeps the squares from overflowing.
    sd = largest * np.average(((values - mean) / largest) ** 2, weights=weights) ** 0.5
    return Standardisation(mean, sd)


def columns_for(people: People, noise: Noise) -> Columns:
    columns = {"group": people.group, "X": people.design.regressors, "Y": people.outcome.values}
    if people.amount:
        standard = standardisation(people)
        columns["Y"] = (people.outcome.values - standard.centre) / standard.scale
    if people.verified and isinstance(noise.measurement, Verified):
        columns |= {"checked": people.checked, "verified": people.verified.values}
    return columns


def rows_of(columns: Columns, domain: Domain) -> Rows:
    """The domain's weighted rows. An empty domain gets one row of weight 0, to fit the prior."""
    rows = Rows.of(columns, domain.weights)
    if not domain.among.all():
        rows = rows.where(domain.among if domain.among.any() else np.ones(1, bool))
    return rows.merged() if rows.repeats_often else rows


def posterior_of(
    regression: Regression, rows: Rows, noise: Noise, held: Values | None = None
) -> Posterior:
    priors = {rate.site: prior for rate, prior in noise.priors.items()}
    fixed = {rate.site: value for rate, value in noise.fixed.items()} | dict(held or {})
    return Posterior(*checked_model(regression.process, priors, fixed), rows)


def fitted(
    regression: Regression,
    columns: Columns,
    domain: Domain,
    method: Method,
    held: Values | None = None,
) -> Fitted:
    """Fit the regression to the domain's people.

    Under a sampling design the draws are rescaled to the sandwich covariance. So are those of a
    numeric outcome, which is seldom normal.
    """
    is_pooled = isinstance(regression.effects, PooledEffects)
    is_robust = not domain.survey.is_simple or isinstance(regression.family, Numeric)
    scaled = domain
    if is_robust:
        scaled = (
            sandwich.for_pooling(domain, columns["Y"])
            if is_pooled
            else sandwich.for_weak_priors(domain)
        )
    posterior = posterior_of(regression, rows_of(columns, scaled), method.noise, held)
    (sample,) = engine.sample(posterior, [np.random.default_rng(method.seed)], method.effort)
    if not is_robust or sample.impossible:
        return Fitted(regression, posterior, sample)
    rescale = sandwich.pooled_with_design if is_pooled else sandwich.with_design
    draws, coupling = rescale(posterior, sample.draws, columns, scaled)
    # Other estimates will use the design's own weights.
    influence = coupling.influence * (scaled.survey.weight / domain.survey.weight)[:, None]
    coupling = coupling._replace(influence=influence)
    return Fitted(regression, posterior, sample._replace(draws=draws), coupling)


def allowance_for(people: People, domain: Domain) -> tuple[FewClusters, FewClusters]:
    """The allowances for few clusters in the regression's contrasts, and in its levels.

    A pooled group borrows from all the others, and so has the whole design's degrees of freedom.
    """
    if people.levels_by_group:
        return (FewClusters.uniform(domain.groups, people.survey.dof),) * 2
    return domain.few_clusters(contrasts(domain.groups), people.design.X), domain.for_levels


def with_reference(gamma: np.ndarray) -> np.ndarray:
    return np.insert(gamma, 0, 0.0, axis=-1)


def against_reference(by_group: np.ndarray) -> np.ndarray:
    return by_group - by_group[..., :1]
