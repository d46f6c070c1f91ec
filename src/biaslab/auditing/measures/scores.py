"""A classifier's score: how well it ranks, how it is calibrated, and what each threshold does."""

from collections.abc import Iterator

import numpy as np

from biaslab.auditing.chances.ranking import Ranking
from biaslab.auditing.data.people import People
from biaslab.auditing.design.counts import Tally
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.proportions import ByGroup, Proportion, figures_for, one_group
from biaslab.estimands.comparisons import FPR, SELECTION_RATE, TPR, Estimand
from biaslab.estimands.summaries import Record

MOST_BANDS, FEWEST_BANDS, PEOPLE_PER_BAND = 10, 4, 50
FEW_SCORES, THRESHOLDS = 12, 19
LEAST_VARIANCE = 0.5  # of Newcombe's, since DeLong's own collapses near an area of 1


def area_under_curve(people: People, domain: Domain) -> Proportion:
    """An area is a proportion of pairs, so it takes the same intervals, at its effective size."""
    assert people.score
    ranking = Ranking(people.group, people.score.values, domain.groups)
    weights, cases = domain.survey.weights * domain.among, people.outcome.values * 1.0
    area = ranking.auc(weights * cases, weights * (1 - cases))
    some, others = domain.within(cases == 1).size, domain.within(cases == 0).size
    overlap = ((some + others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    size = np.nan_to_num(some * others / (1 + overlap))
    # DeLong's variance is that of the cases' placements plus that of the others', each with n - 1.
    alike = np.where(cases == 1, some[domain.group], others[domain.group])
    unbiasing = np.sqrt(alike / (alike - 1).clip(0.5)) if domain.survey.cluster is None else 1
    influence = domain.by_group(ranking.influence(weights, cases) * domain.among * unbiasing)
    covariance = domain.covariance(influence)
    least = LEAST_VARIANCE * area * (1 - area) / np.where(size > 0, size, np.nan)
    np.fill_diagonal(covariance, np.fmax(covariance.diagonal(), least))
    return Proportion(domain, Tally(area * size, size), area, size, influence, covariance)


def _cuts(people: People, count: int, few: int) -> np.ndarray:
    """Scores that start equal parts of the people, or all but the lowest if there are few."""
    assert people.score
    known = people.known.score
    score, weights = people.score.values[known], people.survey.weights[known]
    if len(cuts := np.unique(score)) > few:
        shares = np.arange(1, count) / count
        cuts = np.unique(np.quantile(score, shares, weights=weights, method="inverted_cdf"))
        cuts = cuts if cuts[-1] > score.min() else np.unique(score)[1:2]
    return cuts[cuts > score.min()]


def calibration(people: People, domain: Domain, prob: float) -> list[list[Record]]:
    """For each group, the recorded rate in each band. All groups have the same bands."""
    assert people.score
    domain = domain.within(people.known.score & people.known.outcome)
    score, typical = people.score.values, np.median(domain.people)
    cuts = _cuts(
        people, int(np.clip(typical // PEOPLE_PER_BAND, FEWEST_BANDS, MOST_BANDS)), FEW_SCORES
    )
    band = np.searchsorted(cuts, score, side="right")
    by_group: list[list[Record]] = [[] for _ in people.levels]
    for index in np.unique(band[domain.among]):
        members = domain.within(rows := (band == index) & domain.among)
        rates, means = (
            Proportion.of(members, people.outcome.values).levels(prob),
            members.mean(score),
        )
        ends = {"band": index + 1, "lowest": score[rows].min(), "highest": score[rows].max()}
        for group in np.flatnonzero(members.people).tolist():
            figures = {"n": int(members.people[group]), "score": means[group]}
            by_group[group].append(ends | figures | {"rate": one_group(rates, group)})
    return by_group


def thresholds(people: People, domain: Domain, prob: float) -> Iterator[Record]:
    """The measures and their gaps, if everybody at or above a score were flagged."""
    assert people.score
    cases, domain = people.outcome.values, domain.within(people.known.score)
    domains = {SELECTION_RATE: domain, TPR: domain.within(cases)}
    domains[FPR] = domain.within(~cases & people.known.outcome)
    for threshold in _cuts(people, THRESHOLDS + 1, THRESHOLDS + 2):
        figures, flagged = dict[Estimand, ByGroup](), people.score.values >= threshold
        for measure, among in domains.items():
            proportion = Proportion.of(among, flagged)
            figures |= {measure: proportion.levels(prob), measure.gap: proportion.gaps(prob)}
        for group, level in enumerate(people.levels):
            estimates = figures_for(figures, group)
            yield {"threshold": threshold, "group": level, **estimates}
