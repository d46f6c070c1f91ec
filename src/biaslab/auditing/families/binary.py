"""Every fit and every quantity for a yes-or-no outcome."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.chances.imputation import Imputed, impute
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import Coupling
from biaslab.auditing.measures import recorded
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.measures.rates import add_areas, add_rates, with_contrasts
from biaslab.auditing.regression.averages import ExpectedShares, averages
from biaslab.auditing.regression.fitting import (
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
from biaslab.auditing.regression.noise import AS_RECORDED, Noise
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import GAMMA, RATE
from biaslab.models.distributions.label import Link


class _Effects(NamedTuple):
    """The group effects, and the fits that they come from.

    `main` is the fit that predicts the recorded labels.
    """

    fits: dict[str, Fitted]
    main: Fitted
    coefficients: Coefficients
    draws: Draws
    imputed: Imputed | None = None


def estimate_binary(people: People, method: Method, announce: Callable[[str], None]) -> Estimates:
    domain, noise = recorded.domain_of(people), method.noise
    effects = _as_recorded(people, domain, method, announce)
    if noise is AS_RECORDED:
        effects.draws[comparisons.FROM_ERRORS] = np.zeros_like(effects.draws[GAMMA])
    else:
        announce("Correcting for label errors")
        effects = _corrected(effects, people, domain, method)
    if noise.guessed:
        announce("Trying a sceptical prior")
        effects.fits["sceptical"] = sceptical = _fit(people, domain, method, noise.sceptical())
        effects.draws[comparisons.SCEPTICAL_GAMMA] = sceptical.coefficients.gamma

    adjusted, of_levels = allowance_for(people, domain)
    beta = effects.coefficients.values["beta"] @ people.design.to_standardised
    estimates = Estimates(domain, effects.fits, effects.main, beta, adjusted)
    estimates.add(effects.draws, adjusted, of_levels)
    estimates.proportions = recorded.recorded_proportions(people, domain)
    if people.levels_by_group:
        announce("Pooling the rates")
        _add_pooled_rates(estimates, people, method)
    else:
        add_rates(estimates, people, method, effects.imputed)
    if people.score:
        add_areas(estimates, people, method, effects.imputed)
    return estimates


def _fit(people: People, domain: Domain, method: Method, noise: Noise) -> Fitted:
    regression, columns = regression_for(people, method.link, noise), columns_for(people, noise)
    return fitted(regression, columns, domain, method._replace(noise=noise))


def _averaged(
    coefficients: Coefficients,
    coupling: Coupling | None,
    people: People,
    domain: Domain,
    method: Method,
) -> tuple[Draws, ExpectedShares]:
    """Gamma, and the quantities that are averages of the regression over the people."""
    draws, shares = averages(coefficients, people.design.regressors, domain, coupling, method.seed)
    draws[GAMMA] = coefficients.gamma
    if method.link == "logit":
        draws[comparisons.ODDS_RATIO] = np.exp(draws[GAMMA].clip(-700, 700))
    return draws, shares


def _as_recorded(
    people: People, domain: Domain, method: Method, announce: Callable[[str], None]
) -> _Effects:
    announce("Fitting the labels as recorded")
    fit = _fit(people, domain, method, AS_RECORDED)
    announce("Averaging over the people")
    coefficients = fit.coefficients
    draws, _ = _averaged(coefficients, fit.coupling, people, domain, method)
    return _Effects({"naive": fit}, fit, coefficients, draws)


def _corrected(naive: _Effects, people: People, domain: Domain, method: Method) -> _Effects:
    """The effects on the true labels, with those on the recorded labels kept beside them."""
    imputed = None
    if people.selection:
        imputed = impute(people, naive.main.regression, domain, method)
        fit, main, coefficients = imputed.chances, naive.main, imputed.coefficients
        draws, _ = _averaged(coefficients, imputed.coupling, people, domain, method)
        shares = imputed.shares
    else:
        fit = main = _fit(people, domain, method, method.noise)
        coefficients = fit.coefficients
        draws, shares = _averaged(coefficients, fit.coupling, people, domain, method)
    draws |= shares.label_errors
    draws |= {
        estimand.naive: values
        for estimand, values in naive.draws.items()
        if estimand.naive.name in comparisons.ESTIMANDS
    }
    return _Effects(naive.fits | {"corrected": fit}, main, coefficients, draws, imputed)


def _add_pooled_rates(estimates: Estimates, people: People, method: Method) -> None:
    """Fit the pooled regression without covariates to each rate, among the people it concerns."""
    regression = replace(estimates.main.regression, covariates=0)
    columns = {"group": people.group, "X": people.design.regressors[:, :0]}
    for index, (measure, (hits, _)) in enumerate(recorded.measured_among(people).items()):
        fit, domain = estimates.main, estimates.proportions[measure].domain
        if measure is not RATE or people.design.names.size:
            reseeded = method._replace(seed=method.seed + index + 1)
            fit = fitted(regression, columns | {"Y": hits}, domain, reseeded)
            estimates.fits[measure.name] = fit
        coefficients = fit.coefficients
        scores = coefficients.values["intercept"][..., None] + coefficients.gamma
        rate = Link(method.link).cdf(scores, np) if domain.people.any() else scores * np.nan
        draws = {measure: rate, measure.gap: against_reference(rate)}
        estimates.add(
            with_contrasts(rate) if measure is RATE else draws,
            estimates.adjusted,
            estimates.adjusted,
        )
