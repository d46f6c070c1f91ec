"""The gap within each level of `by`, from one regression whose covariates they all share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People, Sections
from biaslab.auditing.design.domain import Domain, contrasts
from biaslab.auditing.design.few_clusters import FewClusters
from biaslab.auditing.design.proportions import Proportion, figures_for
from biaslab.auditing.families.normal import percent_of, transformed
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.measures.rates import add_areas, add_rates
from biaslab.auditing.measures.recorded import recorded_proportions
from biaslab.auditing.regression.averages import averages
from biaslab.auditing.regression.fitting import (
    Coefficients,
    Fitted,
    Method,
    columns_for,
    fitted,
    regression_for,
    standardisation,
)
from biaslab.auditing.regression.noise import AS_RECORDED
from biaslab.auditing.regression.residuals import residual_sds
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
    FALSELY_RECORDED,
    GAMMA,
    GAMMA_PERCENT,
    SAME_AS_UNEXPLAINED,
    UNRECORDED,
)
from biaslab.estimands.summaries import Record
from biaslab.inference.density.rows import Rows
from biaslab.models.regression.group_effects import EffectsWithin

from .conclusions import Evidence, Verdict, verdicts
from .judging import Verdicts, conclusions_of, flat, judge_classifier, with_counts

REPORTED = (
    *(GAMMA, EFFECT, SAME_AS_UNEXPLAINED[0], GAMMA_PERCENT),
    *(form for measure in comparisons.MEASURES for form in (measure, measure.gap)),
    *(comparisons.AUC, comparisons.AUC_GAP),
)


class Within(NamedTuple):
    """`sections` hold each group's record, in each level of `by`."""

    fit: Fitted
    sections: dict[str, dict[str, Record]]


def _fit(people: People, by: Sections, cells: Domain, method: Method) -> tuple[Fitted, FewClusters]:
    """Fit one effect to each group in each section, with its allowance for few clusters."""
    groups, sections = len(people.levels), len(by.levels)
    regression = regression_for(people, method.link, method.noise)
    regression = replace(regression, effects=EffectsWithin(groups, sections))
    columns, fixed = columns_for(people, method.noise) | {"section": by.section}, {}
    few = cells.few_clusters(np.kron(np.eye(sections), contrasts(groups)), people.design.X)
    if people.amount:  # with hundreds of cells, sampling the sds too would take minutes
        sds, dof = residual_sds(Rows.of(columns, cells.survey.weights), cells.group)
        fixed = {"log_sd": np.zeros(()), "log_sd_shift": np.log(sds)}
        few = few._replace(dof=np.minimum(few.dof, np.tile(np.minimum(dof, dof[0]), sections)))
    return fitted(regression, columns, cells, method, fixed), few


def gaps_within(people: People, overall: Estimates, method: Method) -> Within:
    assert people.by
    names, section = people.by.levels, people.by.section
    groups, survey = len(people.levels), people.survey
    if survey.clusters_in(section, len(names)).max() == 1:
        survey = survey.without_clusters()  # whatever a cluster shares cancels in a gap within it
    cells = Domain(survey, section * groups + people.group, len(names) * groups)
    fit, few = _fit(people, people.by, cells, method)

    # Bonferroni's correction, over the sections that hold the reference and another group
    sizes = cells.people.reshape(-1, groups)
    error_rate = (1 - method.prob) / max(((sizes[:, 0] > 0) & sizes[:, 1:].any(1)).sum(), 1)
    sections, values = {}, fit.draws
    for index, name in enumerate(names):
        intercept = values["intercept"] + values["section_effect"][..., index]
        in_section = values | {"intercept": intercept, "gamma": values["gamma"][..., index, :]}
        domain = Domain(survey, people.group, groups, section == index)
        allowance = FewClusters(*(part.reshape(-1, groups)[index] for part in few))
        estimates = Estimates(domain, {}, fit, overall.beta, allowance)
        coefficients = Coefficients.of(fit.regression, in_section)
        judged = {GAMMA: _add_gaps(estimates, people, coefficients, method, error_rate)}
        if people.prediction or people.score:
            _add_classifier(estimates, overall, people, method)
            judged |= judge_classifier(people, estimates, method, error_rate)
        sections[name] = _records(estimates, people, judged, method.prob)
    return Within(fit, sections)


def _add_gaps(
    estimates: Estimates,
    people: People,
    coefficients: Coefficients,
    method: Method,
    error_rate: float,
) -> list[Verdict]:
    """A gap needs people of both the group and the reference, and is NaN without them."""
    domain, few, fit = estimates.domain, estimates.adjusted, estimates.main
    unknown = np.where((domain.people > 0) & (domain.people[0] > 0), 0, np.nan)
    if people.amount:
        gamma = standardisation(people).scale * coefficients.gamma + unknown
        estimates.add(dict.fromkeys((GAMMA, SAME_AS_UNEXPLAINED[0]), gamma), few, few)
        if percent := percent_of(people, domain.mean(people.outcome.values)[0]):
            estimates.exact[GAMMA_PERCENT] = transformed(
                estimates.figures(GAMMA, method.prob), percent
            )
    else:
        parts, _ = averages(
            coefficients, people.design.regressors, domain, fit.coupling, method.seed
        )
        estimates.add(
            {GAMMA: coefficients.gamma + unknown, EFFECT: parts[EFFECT] + unknown}, few, few
        )
    deflation = 1 - people.sparseness.share
    evidence = Evidence(flat(estimates.draws[GAMMA]), domain.size, few.dof, deflation=deflation)
    if method.noise is AS_RECORDED and not people.amount:
        rate, beta = Proportion.of(domain, people.outcome.values), flat(fit.draws["beta"])
        evidence = with_counts(evidence, people, rate, beta, method.link)
    return verdicts(evidence, error_rate)


def _add_classifier(
    estimates: Estimates, overall: Estimates, people: People, method: Method
) -> None:
    estimates.proportions = recorded_proportions(people, estimates.domain)
    estimates.draws |= {
        q: overall.draws[q] for q in (FALSELY_RECORDED, UNRECORDED) if q in overall.draws
    }
    add_rates(estimates, people, method, None)
    if people.score:
        add_areas(estimates, people, method, None)


def _records(
    estimates: Estimates, people: People, judged: Verdicts, prob: float
) -> dict[str, Record]:
    present = {*estimates.draws, *estimates.exact}
    figures = {q: estimates.figures(q, prob) for q in REPORTED if q in present}
    domain, records = estimates.domain, {}
    for group, level in enumerate(people.levels):
        record: Record = {"n": int(domain.people[group])}
        if people.amount:
            record["average"] = domain.mean(people.outcome.values)[group]
        else:
            record["positives"] = int(domain.count(people.outcome.values)[group])
        record |= figures_for(figures, group)
        record |= conclusions_of(record, judged, group)
        records[level] = record
    return records
