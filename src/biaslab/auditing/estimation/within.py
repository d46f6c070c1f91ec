"""The gap within each level of `by`, from one regression whose covariates they all share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
    FALSELY_RECORDED,
    GAMMA,
    GAMMA_PERCENT,
    SAME_AS_UNEXPLAINED,
    UNRECORDED,
    Estimand,
)
from biaslab.estimands.summaries import Record
from biaslab.inference.target.rows import Rows
from biaslab.models.regression.group_effects import EffectsWithin

from .averages import averages
from .conclusions import Evidence, Verdict, verdicts
from .estimates import Estimates
from .judging import conclusions_of, flat, judge_classifier, with_counts
from .measures import add_areas, add_rates
from .noise import AS_RECORDED
from .numeric import percent_of, transformed
from .recorded import recorded_proportions
from .regression import (
    Coefficients,
    Fitted,
    Method,
    columns_for,
    fitted,
    regression_for,
    standardisation,
)
from .residuals import residual_sds
from .sampling.domain import Domain, contrasts
from .sampling.few_clusters import FewClusters
from .sampling.proportions import Proportion, one_group

REPORTED = (
    *(GAMMA, EFFECT, SAME_AS_UNEXPLAINED[0], GAMMA_PERCENT),
    *(form for measure in comparisons.MEASURES for form in (measure, measure.gap)),
    *(comparisons.AUC, comparisons.AUC_GAP),
)


class Within(NamedTuple):
    """`sections` hold each group's record, in each level of `by`."""

    fit: Fitted
    sections: dict[str, dict[str, Record]]


def gaps_within(people: People, overall: Estimates, method: Method) -> Within:
    assert people.by
    (_, names, section), groups, survey = people.by, len(people.levels), people.survey
    if survey.clusters_in(section, len(names)).max() == 1:
        survey = survey.without_clusters()  # whatever a cluster shares cancels in a gap within it
    cells = Domain(survey, section * groups + people.group, len(names) * groups)
    regression = regression_for(people, method.link, method.noise)
    regression = replace(regression, effects=EffectsWithin(groups, len(names)))
    columns, fixed = columns_for(people, method.noise) | {"section": section}, {}
    few = cells.few_clusters(np.kron(np.eye(len(names)), contrasts(groups)), people.design.X)
    if people.amount:  # with hundreds of cells, sampling the sds too would take minutes
        sds, dof = residual_sds(Rows.of(columns, survey.weights), cells.group)
        fixed = {"log_sd": np.zeros(()), "log_sd_shift": np.log(sds)}
        few = few._replace(dof=np.minimum(few.dof, np.tile(np.minimum(dof, dof[0]), len(names))))
    fit = fitted(regression, columns, cells, method, fixed)

    sizes = cells.people.reshape(-1, groups)
    error_rate = (1 - method.prob) / max(((sizes[:, 0] > 0) & sizes[:, 1:].any(1)).sum(), 1)
    found, values = {}, fit.draws
    for at, name in enumerate(names):
        intercept = values["intercept"] + values["section_effect"][..., at]
        own = values | {"intercept": intercept, "gamma": values["gamma"][..., at, :]}
        domain = Domain(survey, people.group, groups, section == at)
        allowance = FewClusters(*(part.reshape(-1, groups)[at] for part in few))
        estimates = Estimates(domain, {}, fit, overall.beta, allowance)
        coefficients = Coefficients.of(regression, own)
        judged = {GAMMA: _add_gaps(estimates, people, coefficients, method, error_rate)}
        if people.prediction or people.score:
            _add_classifier(estimates, overall, people, method)
            judged |= judge_classifier(people, estimates, method, error_rate)
        found[name] = _records(estimates, people, judged, method.prob)
    return Within(fit, found)


def _add_gaps(
    found: Estimates, people: People, coefficients: Coefficients, method: Method, error_rate: float
) -> list[Verdict]:
    """A gap needs people of both the group and the reference, and is NaN without them."""
    domain, few, fit = found.domain, found.adjusted, found.main
    unknown = np.where((domain.people > 0) & (domain.people[0] > 0), 0, np.nan)
    if people.amount:
        gamma = standardisation(people)[1] * coefficients.gamma + unknown
        found.add(dict.fromkeys((GAMMA, SAME_AS_UNEXPLAINED[0]), gamma), few, few)
        if percent := percent_of(people, domain.mean(people.outcome.values)[0]):
            found.exact[GAMMA_PERCENT] = transformed(found.figures(GAMMA, method.prob), percent)
    else:
        parts, _ = averages(
            coefficients, people.design.regressors, domain, fit.coupling, method.seed
        )
        found.add({GAMMA: coefficients.gamma + unknown, EFFECT: parts[EFFECT] + unknown}, few, few)
    deflation = 1 - people.sparseness.share
    evidence = Evidence(flat(found.draws[GAMMA]), domain.size, few.dof, deflation=deflation)
    if method.noise is AS_RECORDED and not people.amount:
        rate, beta = Proportion.of(domain, people.outcome.values), flat(fit.draws["beta"])
        evidence = with_counts(evidence, people, rate, beta, method.link)
    return verdicts(evidence, error_rate)


def _add_classifier(found: Estimates, overall: Estimates, people: People, method: Method) -> None:
    found.proportions = recorded_proportions(people, found.domain)
    found.draws |= {
        q: overall.draws[q] for q in (FALSELY_RECORDED, UNRECORDED) if q in overall.draws
    }
    add_rates(found, people, method, None)
    if people.score:
        add_areas(found, people, method, None)


def _records(
    found: Estimates, people: People, judged: Mapping[Estimand, list[Verdict]], prob: float
) -> dict[str, Record]:
    present = {*found.draws, *found.exact}
    figures = {q: found.figures(q, prob) for q in REPORTED if q in present}
    domain, records = found.domain, {}
    for at, level in enumerate(people.levels):
        record: Record = {"n": int(domain.people[at])}
        if people.amount:
            record["average"] = domain.mean(people.outcome.values)[at]
        else:
            record["positives"] = int(domain.count(people.outcome.values)[at])
        record |= {
            q.name: one_group(fields, at) for q, fields in figures.items() if at or not q.contrast
        }
        if at:
            record |= conclusions_of(record, {q: said[at] for q, said in judged.items()})
        records[level] = record
    return records
