"""Sampling the posterior of an audit's regression."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from biaslab.auditing.design import sandwich
from biaslab.auditing.design.domain import Domain, against_reference
from biaslab.auditing.design.linearisation import Coupling
from biaslab.estimands.summaries import Record, convergence_warnings, plain
from biaslab.inference import CHAINS, Effort, Posterior, Rows, Sample, checked_model, engine
from biaslab.models.regression.families import Numeric
from biaslab.models.regression.group_effects import PooledEffects
from biaslab.models.regression.measurement import ERRORS
from biaslab.models.regression.model import Regression

from .noise import AS_RECORDED, Noise

Columns = dict[str, np.ndarray]


class Method(NamedTuple):
    """How an audit's regressions are fitted and summarised."""

    link: str
    effort: Effort
    seed: int
    prob: float

    @property
    def shape(self) -> tuple[int, int]:
        """The leading axes of all draws: (chains, draws)."""
        return CHAINS, self.effort.draws

    @property
    def size(self) -> int:
        """The number of draws in all the chains."""
        return CHAINS * self.effort.draws

    def generator(self, purpose: str) -> np.random.Generator:
        """Each purpose has a stream of its own, so that no option moves another's figures."""
        return np.random.default_rng([self.seed, *purpose.encode()])


class Diagnostics(NamedTuple):
    """How a fit went. The `record` is as in the JSON."""

    record: Record
    warnings: Sequence[str] = ()

    @classmethod
    def of_independent_draws(cls, name: str, count: int, converged: bool = True) -> "Diagnostics":
        figures = {"sampler": name, "ess": float(count), "r_hat": 1.0, "divergences": 0}
        return cls(figures | {"converged": converged})


class Coefficients(NamedTuple):
    """Draws of the score  levels[cell] + X @ slopes,  each with the axes (chains, draws, ...).

    `coupling` is None where the errors of other estimates are independent of them.
    """

    levels: np.ndarray
    slopes: np.ndarray
    coupling: Coupling | None = None

    @property
    def gamma(self) -> np.ndarray:
        return against_reference(self.levels)

    def of_section(self, index: int, groups: int) -> "Coefficients":
        return self._replace(levels=self.levels[..., index * groups : (index + 1) * groups])

    def mean_scores(self, cell: np.ndarray, X: np.ndarray) -> np.ndarray:
        return self.levels.mean((0, 1))[cell] + X @ self.slopes.mean((0, 1))


class Fitted(NamedTuple):
    """A regression with its posterior, and draws that allow for the sampling design."""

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
        values = self.draws
        if isinstance(effects := self.regression.effects, PooledEffects):
            by_cell = np.asarray(effects.by_group(values))
        else:
            by_cell = np.insert(values["gamma"], 0, 0.0, axis=-1)
        return Coefficients(values["intercept"][..., None] + by_cell, values["beta"], self.coupling)

    @property
    def error_rates(self) -> np.ndarray:
        """As (draws, error, group), with false positives first."""
        values, groups = self.draws, self.regression.groups
        sites = [rate.site for rate in self.regression.measurement.rates(groups)]
        rates = np.stack([values[site].ravel() for site in sites], -1)
        by_error = rates.reshape(len(rates), -1, groups)  # a symmetric rate serves for both
        return np.broadcast_to(by_error, (len(rates), len(ERRORS), groups))

    @property
    def diagnostics(self) -> Diagnostics:
        sample, names = self.sample, self.posterior.model.free_names
        record = {"sampler": sample.sampler, "ess": sample.ess.min(), "r_hat": sample.r_hat.max()}
        record |= {"divergences": sample.divergences, "converged": sample.converged}
        warnings = () if sample.converged else convergence_warnings(sample, names)
        return Diagnostics(plain(record), warnings)


def flat(draws: np.ndarray) -> np.ndarray:
    """From (chains, draws, values) to (draws, values)."""
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def rows_of(columns: Columns, domain: Domain) -> Rows:
    """The domain's weighted rows. An empty domain gets one row of weight 0, to fit the prior."""
    rows = Rows.of(columns, domain.weights)
    if not domain.among.all():
        rows = rows.where(domain.among if domain.among.any() else np.ones(1, bool))
    return rows.merged() if rows.repeats_often else rows


def posterior_of(regression: Regression, rows: Rows, noise: Noise = AS_RECORDED) -> Posterior:
    priors = {rate.site: prior for rate, prior in noise.priors.items()}
    fixed = {rate.site: value for rate, value in noise.fixed.items()}
    return Posterior(*checked_model(regression.process, priors, fixed), rows)


def fitted(
    regression: Regression,
    columns: Columns,
    domain: Domain,
    method: Method,
    noise: Noise = AS_RECORDED,
    precisions: np.ndarray | None = None,
) -> Fitted:
    """Fit the regression to the domain's people, whose groups are its cells.

    Under a sampling design the draws are rescaled to the sandwich covariance. So are those of a
    numeric outcome, which is seldom normal. Where that is pooled, `precisions` weight the cells.
    """
    is_pooled = isinstance(regression.effects, PooledEffects)
    is_robust = not domain.survey.is_simple or isinstance(regression.family, Numeric)
    columns = {"group": domain.group, **columns}
    rescale = sandwich.with_design
    if is_robust and is_pooled:
        domain = sandwich.for_pooling(domain, columns["Y"])
        rescale = partial(sandwich.pooled_with_design, lowered_by=domain.overall_size_factor)
        if precisions is not None:
            average = np.average(precisions, weights=domain.total)
            domain = domain.reweighted((precisions / average)[domain.group])
    elif is_robust:
        domain = sandwich.for_weak_priors(domain)
    posterior = posterior_of(regression, rows_of(columns, domain), noise)
    (sample,) = engine.sample(posterior, [np.random.default_rng(method.seed)], method.effort)
    if not is_robust or sample.impossible:
        return Fitted(regression, posterior, sample)
    draws, coupling = rescale(posterior, sample.draws, columns, domain)
    return Fitted(regression, posterior, sample._replace(draws=draws), coupling)
