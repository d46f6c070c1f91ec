"""The figures that need no model: the rate of the outcome, and a classifier's measures."""

from collections.abc import Mapping

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.proportions import ByGroup, Proportion
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import FPR, PRECISION, RATE, SELECTION_RATE, TPR, Estimand


def domain_of(people: People) -> Domain:
    return Domain(people.survey, people.group, len(people.levels))


def measured_among(people: People) -> dict[Estimand, tuple[np.ndarray, np.ndarray]]:
    """For each measure, the rows that are a hit, and those that it is measured among."""
    cases, everyone = people.outcome.values, np.ones(len(people.group), bool)
    measures = {RATE: (cases, everyone)}
    if people.prediction:
        flagged = people.prediction.values
        measures |= {SELECTION_RATE: (flagged, everyone), TPR: (flagged, cases)}
        measures |= {FPR: (flagged, ~cases), PRECISION: (cases, flagged)}
    return measures


def recorded_proportions(people: People, domain: Domain) -> dict[Estimand, Proportion]:
    return {
        measure: Proportion.of(domain if among.all() else domain.within(among), hits)
        for measure, (hits, among) in measured_among(people).items()
    }


def recorded_figures(
    proportions: Mapping[Estimand, Proportion], prob: float, corrected: bool
) -> dict[Estimand, ByGroup]:
    rate = proportions[RATE]
    by_estimand = {RATE: rate.levels(prob), comparisons.GAP: rate.gaps(prob)}
    by_estimand[comparisons.RATIO] = rate.ratios(prob)
    for measure in set(proportions) - {RATE}:
        figures = {
            measure: proportions[measure].levels(prob),
            measure.gap: proportions[measure].gaps(prob),
        }
        by_estimand |= {estimand.naive: fields for estimand, fields in figures.items()}
        by_estimand |= figures if measure is SELECTION_RATE or not corrected else {}
    return by_estimand
