"""Every fit and every quantity for a yes-or-no outcome."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import GAMMA, RATE
from biaslab.models.distributions.label import Link

from . import recorded
from .averages import ExpectedShares, averages
from .estimates import Estimates
from .imputation import impute
from .measures import add_areas, add_rates, with_contrasts
from .noise import AS_RECORDED, Noise
from .regression import (
    Coefficients,
    Draws,
    Fitted,
    Method,
    against_reference,
    allowance_for,
    columns_for,
    fitted,
    regression_for,
)
from .sampling.linearisation import Coupling


def estimate_binary(people: People, method: Method, announce: Callable[[str], None]) -> Estimates:
    domain, noise = recorded.domain_of(people), method.noise

    def fit(under: Noise) -> Fitted:
        regression, columns = regression_for(people, method.link, under), columns_for(people, under)
        return fitted(regression, columns, domain, method._replace(noise=under))

    def effects(
        coefficients: Coefficients, coupling: Coupling | None
    ) -> tuple[Draws, ExpectedShares]:
        draws, shares = averages(
            coefficients, people.design.regressors, domain, coupling, method.seed
        )
        draws[GAMMA] = coefficients.gamma
        if method.link == "logit":
            draws[comparisons.ODDS_RATIO] = np.exp(draws[GAMMA].clip(-700, 700))
        return draws, shares

    announce("Fitting the labels as recorded")
    fits, imputed = {"naive": (main := fit(AS_RECORDED))}, None
    announce("Averaging over the people")
    draws, _ = effects(coefficients := main.coefficients, main.coupling)
    if noise is AS_RECORDED:
        draws[comparisons.FROM_ERRORS] = np.zeros_like(draws[GAMMA])
    else:
        announce("Correcting for label errors")
        naive = {q.naive: v for q, v in draws.items() if q.naive.name in comparisons.ESTIMANDS}
        if people.selection:
            imputed = impute(people, main.regression, domain, method)
            fits["corrected"], coefficients = imputed.chances, imputed.coefficients
            draws, shares = effects(coefficients, imputed.coupling)[0], imputed.shares
        else:
            fits["corrected"] = main = fit(noise)
            draws, shares = effects(coefficients := main.coefficients, main.coupling)
        draws |= shares.label_errors | naive
    if noise.guessed:
        announce("Trying a sceptical prior")
        fits["sceptical"] = fit(noise.sceptical())
        draws[comparisons.SCEPTICAL_GAMMA] = fits["sceptical"].coefficients.gamma

    adjusted, of_levels = allowance_for(people, domain)
    beta = coefficients.values["beta"] @ people.design.to_standardised
    found = Estimates(domain, fits, main, beta, adjusted)
    found.add(draws, adjusted, of_levels)
    found.proportions = recorded.recorded_proportions(people, domain)
    if people.levels_by_group:
        announce("Pooling the rates")
        _add_pooled_rates(found, people, method)
    else:
        add_rates(found, people, method, imputed)
    if people.score:
        add_areas(found, people, method, imputed)
    return found


def _add_pooled_rates(found: Estimates, people: People, method: Method) -> None:
    """Each is the same pooled regression, without covariates, among the people that it concerns."""
    regression = replace(found.main.regression, covariates=0)
    columns = {"group": people.group, "X": people.design.regressors[:, :0]}
    for at, (measure, (hits, _)) in enumerate(recorded.measured_among(people).items()):
        fit, domain = found.main, found.proportions[measure].domain
        if measure is not RATE or people.design.names.size:
            own_seed = method._replace(seed=method.seed + at + 1)
            fit = fitted(regression, columns | {"Y": hits}, domain, own_seed)
            found.fits[measure.name] = fit
        coefficients = fit.coefficients
        scores = coefficients.values["intercept"][..., None] + coefficients.gamma
        rate = Link(method.link).cdf(scores, np) if domain.people.any() else scores * np.nan
        draws = {measure: rate, measure.gap: against_reference(rate)}
        found.add(
            with_contrasts(rate) if measure is RATE else draws, found.adjusted, found.adjusted
        )
