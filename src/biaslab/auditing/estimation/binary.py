"""Every fit and every quantity for a yes-or-no outcome."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AUC, AUC_GAP, GAMMA, RATE, SELECTION_RATE
from biaslab.inference.samplers.base import CHAINS
from biaslab.models.distributions.label import Link

from . import classifier, recorded
from .averages import Shares, averages
from .estimates import Estimates
from .imputation import Imputed, impute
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
from .sampling.proportions import joint_draws
from .scores import area_under_curve


def estimate_binary(people: People, method: Method, announce: Callable[[str], None]) -> Estimates:
    domain, noise = recorded.domain_of(people), method.noise

    def fit(under: Noise) -> Fitted:
        regression, columns = regression_for(people, method.link, under), columns_for(people, under)
        return fitted(regression, columns, domain, method._replace(noise=under))

    def effects(coefficients: Coefficients, coupling: Coupling | None) -> tuple[Draws, Shares]:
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
    generator = np.random.default_rng([method.seed, 2])
    if people.levels_by_group:
        announce("Pooling the rates")
        _add_pooled_rates(found, people, method)
    else:
        _add_rates(found, people, method, imputed, generator)
    if people.score:
        _add_areas(found, people, method, imputed, generator)
    return found


def _with_contrasts(rate: np.ndarray) -> Draws:
    ratio = rate / np.maximum(rate[..., :1], 1e-300)
    return {RATE: rate, comparisons.GAP: against_reference(rate), comparisons.RATIO: ratio}


def _add_rates(
    found: Estimates,
    people: People,
    method: Method,
    imputed: Imputed | None,
    generator: np.random.Generator,
) -> None:
    shape, proportions = (CHAINS, method.effort.draws), found.proportions
    is_corrected = method.noise is not AS_RECORDED
    found.exact |= recorded.recorded_figures(proportions, method.prob, is_corrected)
    (rate,) = joint_draws([proportions[RATE]], generator, shape)
    found.add_unadjusted(_with_contrasts(rate), found.domain)
    if not people.prediction:
        return
    cells = classifier.Cells.drawn(people, found.domain, generator, shape)
    as_recorded = true = cells.as_recorded()
    if imputed:
        true = classifier.measures(imputed.cells.sum((1, 2)), imputed.cells.sum(1)[:, 1])
    elif is_corrected:
        errors = (found.draws[comparisons.FALSELY_RECORDED], found.draws[comparisons.UNRECORDED])
        true = cells.corrected(*errors, bool(people.verified))
    true[SELECTION_RATE] = as_recorded[SELECTION_RATE]  # which no label affects
    for measure in comparisons.MEASURES:
        draws = classifier.with_gaps({measure: true[measure]}, proportions)
        if is_corrected:
            naive = classifier.with_gaps({measure: as_recorded[measure]}, proportions)
            draws |= {estimand.naive: values for estimand, values in naive.items()}
        found.add_unadjusted(draws, proportions[measure].domain)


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
            _with_contrasts(rate) if measure is RATE else draws, found.adjusted, found.adjusted
        )


def _add_areas(
    found: Estimates,
    people: People,
    method: Method,
    imputed: Imputed | None,
    generator: np.random.Generator,
) -> None:
    area = area_under_curve(people, found.domain)
    found.proportions = {**found.proportions, AUC: area}
    (draws,) = joint_draws([area], generator, (CHAINS, method.effort.draws))
    draws, names = np.where(area.size > 0, draws, np.nan), (AUC, AUC_GAP)
    if imputed and imputed.auc is not None:
        true = {AUC: imputed.auc, AUC_GAP: against_reference(imputed.auc)}
        found.add_unadjusted(true, found.domain)
        names = (AUC.naive, AUC_GAP.naive)
    found.add_unadjusted(
        dict(zip(names, (draws, against_reference(draws)), strict=True)), found.domain
    )
    found.exact |= zip(names, (area.levels(method.prob), area.gaps(method.prob)), strict=True)
