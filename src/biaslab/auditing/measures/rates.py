"""Rates, error rates and areas, as weighted sums of each row's chance of being a case.

A recorded label is a chance of 0 or 1, so one definition serves with and without a correction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from biaslab.auditing.chances.chances import Chances
from biaslab.auditing.chances.ranking import Ranking
from biaslab.auditing.data.people import People
from biaslab.auditing.design.counts import JEFFREYS
from biaslab.auditing.design.domain import Domain, against_reference, on_odds_scale
from biaslab.auditing.design.few_clusters import FewClusters
from biaslab.auditing.design.linearisation import by_group
from biaslab.auditing.design.proportions import Proportion, joint_draws
from biaslab.auditing.regression.fitting import Diagnostics, Method
from biaslab.auditing.regression.noise import Noise
from biaslab.auditing.regression.pooling import pooled_scores
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    AUC,
    AUC_GAP,
    FALSELY_RECORDED,
    FPR,
    FROM_ERRORS,
    MEASURES,
    PRECISION,
    RATE,
    SELECTION_RATE,
    TPR,
    TRUE_RATE,
    UNRECORDED,
    Estimand,
)
from biaslab.models.distributions.label import Link
from biaslab.models.regression.group_effects import PooledEffects

from .estimates import Draws, Estimates
from .scores import area_under_curve

LABEL_ERRORS = (FALSELY_RECORDED, UNRECORDED)
NODES = np.linspace(-4.5, 4.5, 37)  # normal scores, between which a beta quantile is interpolated
# The recorded label, and the prediction as 0, 1 or missing, for each kind of row
RECORD_OF_KIND, PREDICTION_OF_KIND = np.indices((2, 3)).reshape(2, -1)


class Share(NamedTuple):
    """The share is sum(weight * hits) / sum(weight * among)."""

    hits: np.ndarray
    among: np.ndarray


def _shares(kind: np.ndarray, case: np.ndarray, has_prediction: bool) -> dict[Estimand, Share]:
    """Each is linear in `case`, so it may be a row's chance or the mean chance of a kind."""
    recorded, other, everyone = RECORD_OF_KIND[kind], 1 - case, np.ones_like(case)
    shares = {
        TRUE_RATE: Share(case, everyone),
        FALSELY_RECORDED: Share(recorded * other, other),
        UNRECORDED: Share((1 - recorded) * case, case),
        FROM_ERRORS: Share(recorded - case, everyone),
    }
    if has_prediction:
        flagged, predicted = PREDICTION_OF_KIND[kind] == 1, PREDICTION_OF_KIND[kind] < 2
        shares[TPR] = Share(flagged * case, predicted * case)
        shares[FPR] = Share(flagged * other, predicted * other)
        shares[PRECISION] = Share(flagged * case, flagged * everyone)
    return shares


def _kinds(people: People) -> np.ndarray:
    flagged = people.prediction.values if people.prediction else 0
    return 3 * people.outcome.values + np.where(people.known.prediction, flagged, 2)


def _with_contrasts(measure: Estimand, draws: np.ndarray) -> Draws:
    if measure is RATE:
        ratio = draws / np.maximum(draws[..., :1], 1e-300)
        return {RATE: draws, comparisons.GAP: against_reference(draws), comparisons.RATIO: ratio}
    if measure in (*MEASURES, AUC):
        return {
            measure: draws,
            AUC_GAP if measure is AUC else measure.gap: against_reference(draws),
        }
    return {measure: against_reference(draws) if measure.contrast else draws}


def add_recorded(estimates: Estimates, people: People, method: Method, is_corrected: bool) -> None:
    """Plain figures with standard intervals. Beside a correction, they get its `naive` names."""
    everyone, known, recorded = estimates.everyone, people.known, people.outcome.values
    labelled = everyone.within(known.outcome)
    proportions = {RATE: Proportion.of(labelled, recorded)}
    if people.prediction:
        predicted = everyone.within(known.prediction)
        proportions[SELECTION_RATE] = Proportion.of(predicted, people.prediction.values)
        shares = _shares(_kinds(people), 1 * recorded, has_prediction=True)
        for measure in (TPR, FPR, PRECISION):
            hits, among = shares[measure]
            proportions[measure] = Proportion.of(labelled.within(among > 0), hits > 0)
    if people.score:
        proportions[AUC] = area_under_curve(people, labelled.within(known.score))
    estimates.proportions = proportions

    for measure, proportion in proportions.items():
        (draws,) = joint_draws([proportion], method.generator(measure.name), method.shape)
        by_estimand = _with_contrasts(measure, np.where(proportion.size > 0, draws, np.nan))
        figures = (proportion.levels, proportion.gaps, proportion.ratios)
        for (estimand, values), exact in zip(by_estimand.items(), figures, strict=False):
            names = [estimand] if measure in (RATE, SELECTION_RATE) or not is_corrected else []
            names += [estimand.naive] if is_corrected and measure is not RATE else []
            estimates.add_unadjusted(dict.fromkeys(names, values), proportion.domain)
            estimates.exact |= dict.fromkeys(names, exact(method.prob))


def add_corrected(
    estimates: Estimates, people: People, chances: Chances, noise: Noise, method: Method
) -> None:
    """Each draw has the error of the chances, and that of having sampled these people."""
    domain, kind = estimates.proportions[RATE].domain, _kinds(people)
    groups, kinds, has_prediction = domain.groups, len(RECORD_OF_KIND), bool(people.prediction)
    cell = domain.group * kinds + kind
    weight = np.bincount(cell, domain.weights, groups * kinds).reshape(groups, kinds)
    cases = np.bincount(cell, domain.weights * chances.mean, groups * kinds)
    (shifts,) = chances.shifts(domain, [by_group(1.0 * domain.among, cell, groups * kinds)])
    mean_chances = (cases + shifts).reshape(-1, groups, kinds) / weight.clip(1e-300)
    by_kind = _shares(np.arange(kinds), mean_chances, has_prediction)

    of_rows = _shares(kind, chances.mean, has_prediction)
    usual = {measure: _Linearised.of(share, domain) for measure, share in of_rows.items()}
    influences = [domain.by_group(each.influence) for each in usual.values()]
    generator = method.generator("corrected rates")
    errors = domain.errors(influences, chances.coupling, generator, method.size)
    for (measure, share), error in zip(by_kind.items(), errors, strict=True):
        hits, among = ((part * weight).sum(-1) for part in share)
        draws = np.where(usual[measure].size > 0, hits / among.clip(1e-300), np.nan)
        if measure in LABEL_ERRORS and chances.error_rates is not None:
            draws = chances.error_rates[:, LABEL_ERRORS.index(measure)].copy()
        elif measure is FROM_ERRORS:
            draws += error
        else:
            draws = (draws + usual[measure].skewed(error)).clip(0, 1)
        for rate, value in noise.fixed.items():
            if rate.error == measure.name:
                draws[:, rate.group] = value
        of_whom = estimates.proportions.get(measure, estimates.proportions[RATE]).domain
        estimates.add_unadjusted(
            _with_contrasts(measure, draws.reshape(*method.shape, -1)), of_whom
        )
    if people.score:
        _add_corrected_area(estimates, people, chances, method)


class _Linearised(NamedTuple):
    """A share at the mean chances, the effective `size` of its base, and each row's influence."""

    share: np.ndarray
    size: np.ndarray
    influence: np.ndarray

    @classmethod
    def of(cls, rows: Share, domain: Domain) -> "_Linearised":
        total = np.where((base := domain.sum(rows.among)) > 1e-9, base, np.inf)
        share = domain.sum(rows.hits) / total
        influence = (rows.hits - share[domain.group] * rows.among) / total[domain.group]
        size = np.where(base > 1e-9, base * domain.size / domain.total.clip(1e-300), 0)
        return cls(share.clip(0, 1), size, influence * domain.among)

    def skewed(self, errors: np.ndarray) -> np.ndarray:
        """Normal errors, turned into those of a beta distribution, which few hits need.

        For independent people with known labels, it is the posterior under Jeffreys' prior.
        """
        share, size, sd = self.share, self.size, errors.std(0)
        mean = (share * size + JEFFREYS) / (size + 2 * JEFFREYS)
        # Beta(a, b) has the variance  mean (1 - mean) / (a + b + 1).
        variance = (size * sd**2 + mean * (1 - mean) - share * (1 - share)) / (size + 2)
        total = (mean * (1 - mean) / variance.clip(1e-14) - 1).clip(2 * JEFFREYS, 1e9)
        quantiles = betaincinv(mean * total, (1 - mean) * total, ndtr(NODES)[:, None])
        evenly = ndtri((np.arange(len(errors)) + 0.5) / len(errors))[:, None]
        z = np.where(sd > 0, errors / sd.clip(1e-300), evenly)
        by_group = (np.interp(own, NODES, at) for own, at in zip(z.T, quantiles.T, strict=True))
        return np.array(list(by_group)).T - share


def _add_corrected_area(
    estimates: Estimates, people: People, chances: Chances, method: Method
) -> None:
    """An area is a ratio of sums over pairs, and is taken to first order in the chances."""
    assert people.score
    domain, case = estimates.proportions[AUC].domain, chances.mean
    ranking = Ranking(people.group, people.score.values, domain.groups)
    area = ranking.auc(domain.weights * case, domain.weights * (1 - case))
    slopes, influence = (
        domain.by_group(of_rows(domain.weights, case) * domain.among)
        for of_rows in (ranking.derivatives, ranking.influence)
    )
    (imputing,) = chances.shifts(domain, [slopes])
    generator = method.generator("corrected area")
    (sampling,) = domain.errors([influence], chances.coupling, generator, method.size)
    area = area.clip(0.001, 0.999)
    draws = on_odds_scale(area, imputing + sampling, area).reshape(*method.shape, -1)
    estimates.add_unadjusted(_with_contrasts(AUC, draws), domain)


def pool(
    sections: Sequence[Estimates], measure: Estimand, effects: PooledEffects, method: Method
) -> Diagnostics:
    """Replace a share in every section by its pooled estimate."""
    shares = np.concatenate([each.draws[measure] for each in sections], -1)
    scores, diagnostics = pooled_scores(shares, effects, method, measure.name)
    pooled = np.where(np.isnan(shares).all(), np.nan, Link(method.link).cdf(scores, np))
    for estimates, draws in zip(sections, np.split(pooled, len(sections), -1), strict=True):
        replace_share(estimates, measure, draws)
    return diagnostics


def replace_share(estimates: Estimates, measure: Estimand, draws: np.ndarray) -> None:
    """A pooled group borrows from all, and so has the whole design's degrees of freedom."""
    by_estimand, everyone = _with_contrasts(measure, draws), estimates.everyone
    estimates.add(by_estimand, FewClusters.uniform(everyone.groups, everyone.survey.dof))
    estimates.exact = {q: figures for q, figures in estimates.exact.items() if q not in by_estimand}
