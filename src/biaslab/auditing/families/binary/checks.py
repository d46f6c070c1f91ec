"""Whether a yes-or-no outcome's regression, and its correction, can be trusted."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import betainc
from scipy.stats import binom

from biaslab._core.errors import listing
from biaslab.auditing.adjustment.adjusted import Adjusted
from biaslab.auditing.chances import verification
from biaslab.auditing.data.people import People
from biaslab.auditing.data.separation import separable
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import critical_value
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.findings.cautions import about_the_model
from biaslab.auditing.findings.checking import Fit, predictive_check
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.measures.rates import LABEL_ERRORS
from biaslab.auditing.regression.fitting import Fitted, Method
from biaslab.auditing.regression.noise import AS_RECORDED, OPEN_PRIOR, SCEPTICAL_PRIOR, Noise
from biaslab.estimands.comparisons import AUC, GAMMA, SCEPTICAL_GAMMA
from biaslab.estimands.summaries import Record
from biaslab.inference import UNINFORMED, contraction, prior_variance
from biaslab.models.distributions.label import Link
from biaslab.models.regression.measurement import ERRORS, FALSE_NEGATIVE, FALSE_POSITIVE


def check_of(fit: Fitted, adjusted: Adjusted, people: People, method: Method) -> list[Record]:
    """The ranges are binomial, for the bands' effective sizes."""
    risk = Link(method.link).cdf(fit.coefficients.mean_scores(people.group, adjusted.X), np)
    if fit.regression.measurement.rates(1):
        false_positive, false_negative = fit.error_rates.mean(0)[:, people.group]
        risk = false_positive + (1 - false_positive - false_negative) * risk

    def test(bands: Domain, expected: np.ndarray, alarm: float) -> Fit:
        recorded, expected = Proportion.of(bands, people.outcome.values), expected.clip(0, 1)
        n = np.minimum(recorded.effective.people, bands.size)
        doubtful = n * (critical_value(alarm) / critical_value(alarm, bands.survey.dof)) ** 2
        hits = recorded.rate * doubtful
        misses = doubtful - hits
        at_least = np.where(hits > 0, betainc(np.maximum(hits, 1e-9), misses + 1, expected), 1)
        at_most = np.where(misses > 0, betainc(np.maximum(misses, 1e-9), hits + 1, 1 - expected), 1)
        tails, n = [[(1 - method.prob) / 2], [(1 + method.prob) / 2]], np.ceil(n)
        lower, upper = binom.ppf(tails, n, expected) / n
        return Fit(lower, upper, 2 * np.minimum(at_least, at_most))

    domain = adjusted.cells.complete
    return list(predictive_check(domain, people.levels, people.outcome.values, risk, test))


def cautions(
    people: People,
    adjusted: Adjusted,
    estimates: Estimates,
    check: Sequence[Record],
    noise: Noise,
    influence: Record | None,
) -> Iterator[str]:
    advice = "Try transformed covariates or interactions, or leave out --adjust formula."
    if adjusted.balance:
        advice = "The adjusted gap allows for curves, but gamma and the slopes only summarise them."
    yield from about_the_model(
        people, check, advice + " Wrong labels can also cause this." * (noise is AS_RECORDED)
    )
    if separated := people.controls.sparseness.separated:
        yield (
            f"Everyone has the same outcome in {listing(separated)} (a separated level), so those "
            "people say nothing about the groups, and only the prior bounds its coefficient."
        )
    area = estimates.proportions.get(AUC)
    if people.score and area and np.nansum(area.size * (area.rate - 0.5)) < 0:
        yield (
            f"A higher {people.score.title} goes with fewer cases, but is taken to mean that a "
            "case is more likely. If it is meant the other way, put a minus sign before it."
        )
    if not people.levels_by_group:  # or the other groups limit gamma
        yield from _limited_by_the_prior(people, estimates.complete)
    if influence:
        yield _prior_decides(influence)


def resting_on_prior(people: People, noise: Noise, estimates: Estimates) -> np.ndarray:
    if not people.verified:
        return np.zeros(len(people.levels), bool)
    spreads = np.array([estimates.draws[error].std((0, 1)) for error in LABEL_ERRORS])
    return verification.resting_on_prior(people, noise, spreads)


def kind_of_correction(people: People, noise: Noise) -> str | None:
    if noise is AS_RECORDED:
        return None
    return "verified" if people.verified else "guessed" if noise.guessed else "given"


def errors_seen(people: People, noise: Noise) -> list[str]:
    seen = {rate.error for rate in noise.given if noise.fixed.get(rate) != 0}
    if people.verified:
        cells = verification.agreement(people).sum(-1)
        seen |= {e for e, n in ((FALSE_POSITIVE, cells[0, 1]), (FALSE_NEGATIVE, cells[1, 0])) if n}
    return [error for error in ERRORS if error in seen]


def _limited_by_the_prior(people: People, domain: Domain) -> Iterator[str]:
    cases, rows = people.outcome.values, slice(None) if domain.among.all() else domain.among
    rate = domain.count(cases) / domain.people
    if uniform := np.array(people.levels)[np.isin(rate, (0, 1))].tolist():
        yield (
            f"Everyone has the same outcome in the group {listing(uniform)}, so the prior, not "
            "the data, limits the size of gamma."
        )
    elif people.design.names.size and separable(
        people.design.X[rows], cases[rows], people.group[rows]
    ):
        yield (
            "The group and the covariates together decide every outcome, as a fixed rule would, so "
            "the prior, not the data, limits the size of gamma. Read the average effect instead."
        )


def prior_influence(noise: Noise, corrected: Fitted, sceptical: Fitted) -> Record:
    """How far the prior decides the error rates that rest on the recorded labels alone."""
    posterior, sample = corrected.posterior, corrected.sample
    variances = prior_variance(posterior.model, posterior.fixed)
    narrowing = contraction(sample.draws.reshape(-1, len(variances)), variances)
    by_site = dict(zip(posterior.model.free_names, narrowing, strict=True))
    shifts = (corrected.coefficients.gamma - sceptical.coefficients.gamma).mean((0, 1))
    return {
        "priors": {GAMMA.name: OPEN_PRIOR, SCEPTICAL_GAMMA.name: SCEPTICAL_PRIOR},
        "least_contraction": min(by_site[rate.site] for rate in noise.guessed),
        "largest_shift": abs(shifts).max(),
    }


def _prior_decides(influence: Record) -> str:
    who = "The prior" if influence["least_contraction"] < UNINFORMED else "The model's shape"
    return (
        f"{who} largely decides the error rates that rest on recorded labels alone, and misfit "
        f"looks like noise there. Their least contraction is {influence['least_contraction']:.2f}, "
        f"and changing their prior from {' to '.join(influence['priors'].values())} moves gamma by "
        f"{influence['largest_shift']:.3f}. Verified labels would settle it."
    )
