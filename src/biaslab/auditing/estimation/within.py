"""The gap within each level of `by`, from one regression whose covariates they all share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.summary import Record
from biaslab.estimands.comparisons import EFFECT, GAMMA, GAMMA_PERCENT, Unit
from biaslab.models.regression.group_effects import EffectsWithin

from .averages import averages
from .conclusions import Evidence, verdicts
from .estimates import figures_of
from .judging import flat, with_counts
from .noise import AS_RECORDED
from .numeric import percent_of, transformed
from .regression import (
    Coefficients,
    Fitted,
    Method,
    columns_for,
    fitted,
    regression_for,
    standardisation,
)
from .sampling.domain import Domain, contrasts
from .sampling.few_clusters import FewClusters
from .sampling.proportions import Proportion, one_group


class Within(NamedTuple):
    """`sections` hold each group's record, in each level of `by`."""

    fit: Fitted
    sections: dict[str, dict[str, Record]]


def gaps_within(people: People, method: Method) -> Within:
    assert people.by
    (_, names, section), groups, survey = people.by, len(people.levels), people.survey
    if survey.clusters_in(section, len(names)).max() == 1:
        survey = survey.without_clusters()  # whatever a cluster shares cancels in a gap within it
    cells = Domain(survey, section * groups + people.group, len(names) * groups)
    regression = regression_for(people, method.link, method.noise)
    regression = replace(regression, effects=EffectsWithin(groups, len(names)))
    fit = fitted(
        regression, columns_for(people, method.noise) | {"section": section}, cells, method
    )

    few = cells.few_clusters(np.kron(np.eye(len(names)), contrasts(groups)), people.design.X)
    sizes = cells.people.reshape(-1, groups)
    comparable = max(((sizes[:, 0] > 0) & sizes[:, 1:].any(1)).sum(), 1)
    found, values = {}, fit.draws
    for at, name in enumerate(names):
        intercept = values["intercept"] + values["section_effect"][..., at]
        own = values | {"intercept": intercept, "gamma": values["gamma"][..., at, :]}
        found[name] = _in_one_section(
            people,
            fit,
            Coefficients.of(regression, own),
            Domain(survey, people.group, groups, section == at),
            FewClusters(*(part.reshape(-1, groups)[at] for part in few)),
            method,
            (1 - method.prob) / comparable,
        )
    return Within(fit, found)


def _in_one_section(
    people: People,
    fit: Fitted,
    coefficients: Coefficients,
    domain: Domain,
    few: FewClusters,
    method: Method,
    error_rate: float,
) -> dict[str, Record]:
    """A gap needs people of both the group and the reference, and is None without them."""
    unknown = np.where((domain.people > 0) & (domain.people[0] > 0), 0, np.nan)
    unit = standardisation(people)[1] if people.amount else 1.0
    gamma = few.inflated(unit * coefficients.gamma + unknown, Unit.SCORE)
    figures = dict.fromkeys(
        (GAMMA, EFFECT), figures_of(gamma, Unit.SCORE, few.freedom, method.prob)
    )
    evidence = Evidence(
        flat(gamma), domain.size, few.freedom, deflation=1 - people.sparseness.share
    )
    means = domain.mean(people.outcome.values)
    if not people.amount:
        X = people.design.regressors
        effect = averages(coefficients, X, domain, fit.coupling, method.seed)[0][EFFECT]
        effect = few.inflated(effect + unknown, Unit.POINTS)
        figures[EFFECT] = figures_of(effect, Unit.POINTS, few.freedom, method.prob)
        if method.noise is AS_RECORDED:
            rate, beta = Proportion.of(domain, people.outcome.values), flat(fit.draws["beta"])
            evidence = with_counts(evidence, people, rate, beta, method.link)
    elif percent := percent_of(people, means[0]):
        figures[GAMMA_PERCENT] = transformed(figures[GAMMA], percent)

    found, judged = {}, verdicts(evidence, error_rate)
    for at, level in enumerate(people.levels):
        record: Record = {"n": int(domain.people[at])}
        if people.amount:
            record["average"] = means[at]
        else:
            record["positives"] = int(domain.count(people.outcome.values)[at])
        if at:
            record |= {estimand.name: one_group(fields, at) for estimand, fields in figures.items()}
            record["conclusion"] = judged[at].conclusion
        found[level] = record
    return found
