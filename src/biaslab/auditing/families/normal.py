"""Every quantity for a numeric outcome, such as pay."""

from collections.abc import Callable

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import FewClusters, Transform, critical_value
from biaslab.auditing.design.linearisation import normal_draws
from biaslab.auditing.design.proportions import ByGroup
from biaslab.auditing.measures.estimates import Estimates, figures_of
from biaslab.auditing.measures.recorded import domain_of
from biaslab.auditing.regression.fitting import (
    Method,
    against_reference,
    allowance_for,
    columns_for,
    fitted,
    regression_for,
    standardisation,
)
from biaslab.auditing.regression.residuals import residual_sd
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AVERAGE, EXPLAINED, RAW_GAP, UNEXPLAINED, Unit
from biaslab.inference.density.rows import Rows
from biaslab.models.regression.families import LEAST_SD

FEWEST_FOR_A_SPREAD = 5


def estimate_numeric(people: People, method: Method, announce: Callable[[str], None]) -> Estimates:
    announce("Fitting the outcome")
    domain, unit = domain_of(people), standardisation(people).scale
    regression = regression_for(people, method.link, method.noise)
    columns, held = columns_for(people, method.noise), {}
    if not people.levels_by_group:
        # Were it learnt, a group on one fixed wage would drag it, and every tiny group's, to 0.
        held["log_sd"] = np.log(residual_sd(Rows.of(columns, people.survey.weights), people.group))
    fit = fitted(regression, columns, domain, method, held)
    values, (adjusted, of_levels) = fit.draws, allowance_for(people, domain)
    beta = unit * values["beta"] @ people.design.to_standardised
    estimates = Estimates(domain, {"naive": fit}, fit, beta, adjusted)

    gamma = unit * fit.coefficients.gamma
    estimates.add(
        dict.fromkeys((UNEXPLAINED, *comparisons.SAME_AS_UNEXPLAINED), gamma), adjusted, of_levels
    )
    log_sd = values["log_sd"][..., None] + values.get("log_sd_shift", np.zeros(domain.groups))
    plenty = FewClusters.uniform(domain.groups)
    estimates.add(
        {comparisons.RESIDUAL_SD: unit * np.hypot(np.exp(log_sd), LEAST_SD)}, plenty, plenty
    )
    generator = np.random.default_rng([method.seed, 2])
    _add_raw_gaps(estimates, people.outcome.values, method.prob, generator)
    _add_explained(estimates, people, method.prob, generator)
    _add_other_scales(estimates, people, method.prob)
    return estimates


def _add_other_scales(estimates: Estimates, people: People, prob: float) -> None:
    assert people.amount
    scales, factor, offset = [], people.amount.to_natural_log, people.amount.offset
    if percent := percent_of(people, estimates.exact[AVERAGE]["mean"][0]):
        scales += [
            (RAW_GAP, comparisons.GAP_PERCENT, percent),
            (UNEXPLAINED, comparisons.GAMMA_PERCENT, percent),
        ]
    if factor:
        scales.append(
            (
                AVERAGE,
                comparisons.GEOMETRIC_MEAN,
                lambda log: np.exp(np.minimum(factor * log, 500)) - offset,
            )
        )
    plenty = FewClusters.uniform(estimates.domain.groups)
    for source, estimand, scale in scales:
        estimates.add({estimand: scale(estimates.final_draws(source))}, plenty, plenty)
        estimates.exact[estimand] = transformed(estimates.figures(source, prob), scale)


def percent_of(people: People, reference_average: float) -> Transform | None:
    """What turns a gap into percent, if that means anything."""
    assert people.amount
    if factor := people.amount.to_natural_log:
        return lambda gap: 100 * np.expm1(np.minimum(factor * gap, 500))
    if people.amount.has_ratios and reference_average > 0:
        return lambda gap: 100 * gap / reference_average
    return None


def transformed(figures: ByGroup, scale: Transform) -> ByGroup:
    mean, sd = figures["mean"], figures["sd"]
    ends = {end: scale(figures[end]) for end in ("lower", "upper")}
    return {"mean": scale(mean), "sd": (scale(mean + sd) - scale(mean - sd)) / 2, **ends}


def _welch(domain: Domain, variance: np.ndarray) -> tuple[FewClusters, FewClusters]:
    """Welch's allowances for the gaps and the averages, where each person is a unit."""
    inflation, dof = domain.size / np.maximum(domain.size - 1, 0.5), (domain.size - 1).clip(1)
    borrowed = domain.people < FEWEST_FOR_A_SPREAD
    inflation = np.where(borrowed, 1, inflation)
    dof = np.where(borrowed, max(dof.sum() / 2, 1), dof)
    unbiased = variance * inflation
    both = unbiased + unbiased[0]
    shared = both**2 / (unbiased**2 / dof + unbiased[0] ** 2 / dof[0])
    return FewClusters(both / (variance + variance[0]), shared), FewClusters(inflation, dof)


def _add_raw_gaps(
    estimates: Estimates, outcome: np.ndarray, prob: float, generator: np.random.Generator
) -> None:
    domain, shape = estimates.domain, estimates.draws[UNEXPLAINED].shape
    means, covariance = domain.mean(outcome), domain.covariance(domain.influence(outcome))
    # A few people may be alike by chance, so their spread is taken as at least the others'.
    squares = domain.sum((outcome - means[domain.group]) ** 2).sum() / domain.total.sum()
    least = np.where(
        domain.people < FEWEST_FOR_A_SPREAD,
        (squares or outcome.var()) / domain.size,
        1e-18 * outcome.var(),
    )
    np.fill_diagonal(covariance, variance := np.maximum(covariance.diagonal(), least))
    of_gaps, of_levels = domain.for_contrasts(), domain.for_levels
    if domain.survey.cluster is None:
        of_gaps, of_levels = _welch(domain, variance)
    draws = means + normal_draws(covariance, generator, shape[0] * shape[1]).reshape(shape)
    estimates.add({AVERAGE: draws, RAW_GAP: against_reference(draws)}, of_gaps, of_levels)
    for estimand, mean, squared, few in (
        (AVERAGE, means, variance, of_levels),
        (RAW_GAP, means - means[0], variance + variance[0] - 2 * covariance[0], of_gaps),
    ):
        sd = np.sqrt(squared.clip(0) * few.inflation)
        reach = critical_value(1 - prob, few.dof) * sd
        estimates.exact[estimand] = {
            "mean": mean,
            "sd": sd,
            "lower": mean - reach,
            "upper": mean + reach,
        }


def _add_explained(
    estimates: Estimates, people: People, prob: float, generator: np.random.Generator
) -> None:
    """A covariate's part is the gap in its columns times their coefficients.

    Terms of the same columns, such as age and its square, make one part.
    """
    domain, X, shape = estimates.domain, people.design.X, estimates.draws[UNEXPLAINED].shape
    made_of = people.controls.columns_by_term
    part_of_column = np.array(
        [":".join(dict.fromkeys(made_of[term])) for term in people.design.terms]
    )
    columns = {name: part_of_column == name for name in dict.fromkeys(part_of_column.tolist())}
    parts, mean_beta = {}, estimates.beta.mean((0, 1))
    if columns:
        means = np.array([domain.mean(column) for column in X.T])
        influences = [
            domain.influence(X[:, in_part] @ mean_beta[in_part]) for in_part in columns.values()
        ]
        errors = domain.errors(influences, estimates.main.coupling, generator, shape[0] * shape[1])
        for (name, in_part), error in zip(columns.items(), errors, strict=True):
            parts[name] = against_reference(
                estimates.beta[..., in_part] @ means[in_part] + error.reshape(shape)
            )
    few = domain.for_contrasts()
    estimates.add({EXPLAINED: sum(parts.values(), np.zeros(shape))}, few, few)
    for name, draws in parts.items():
        draws = few.inflated(draws, Unit.DIFFERENCE)
        estimates.explained[name] = figures_of(draws, Unit.DIFFERENCE, few.dof, prob)
