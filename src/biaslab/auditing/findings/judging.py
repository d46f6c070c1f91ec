"""Applying the rule for conclusions to an audit's outcome, and to its classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import logit

from biaslab.auditing.data.people import REFERENCE, People
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.regression.fitting import Method
from biaslab.auditing.regression.noise import AS_RECORDED
from biaslab.auditing.summary import INCONCLUSIVE
from biaslab.estimands.comparisons import (
    AUC,
    AUC_GAP,
    ERROR_RATES,
    FPR,
    GAMMA,
    RATE,
    UNEXPLAINED,
    Estimand,
)
from biaslab.estimands.summaries import Record

from .conclusions import Evidence, Verdict, verdicts
from .count_test import RiskBins

Verdicts: TypeAlias = dict[Estimand, list[Verdict]]  # one for each group, the reference included


def flat(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def judge(people: People, estimates: Estimates, method: Method) -> Verdicts:
    """Each group's verdicts on gamma and on the classifier.

    If the labels were corrected, there is also a verdict on gamma with the labels as recorded.
    """
    error_rate, is_corrected = 1 - method.prob, method.noise is not AS_RECORDED
    is_pooled, deflation = bool(people.levels_by_group), 1 - people.sparseness.share

    def of_gamma(estimand: Estimand) -> Evidence:
        draws, dof = flat(estimates.draws[estimand]), estimates.dof[estimand]
        return Evidence(draws, estimates.domain.size, dof, deflation=deflation, is_pooled=is_pooled)

    if people.amount:
        return {GAMMA: verdicts(of_gamma(UNEXPLAINED), error_rate)}
    judged = {GAMMA: verdicts(of_gamma(GAMMA), error_rate)} if is_corrected else {}
    recorded, rate = GAMMA.naive if is_corrected else GAMMA, estimates.proportions[RATE]
    beta = flat(estimates.fits["naive"].draws["beta"])
    judged[recorded] = verdicts(
        with_counts(of_gamma(recorded), people, rate, beta, method.link), error_rate
    )
    if not (beta.size or is_pooled):
        judged[recorded] = _if_intervals_agree(judged[recorded], rate, method.prob)
    return judged | judge_classifier(people, estimates, method, error_rate)


def judge_classifier(
    people: People, estimates: Estimates, method: Method, error_rate: float
) -> Verdicts:
    is_corrected, is_pooled = method.noise is not AS_RECORDED, bool(people.levels_by_group)
    judged = {}
    measures = list(ERROR_RATES) if people.prediction else []
    if people.score:
        measures.append(AUC)
    for measure in measures:
        proportion = estimates.proportions[measure]
        levels = logit(flat(estimates.draws[measure]).clip(1e-12, 1 - 1e-12))
        gap = AUC_GAP if measure is AUC else measure.gap
        evidence = Evidence(levels, proportion.size, estimates.dof[gap])
        if not is_corrected and measure is not AUC:
            cases = np.nan_to_num(proportion.rate) * proportion.size
            counts = proportion.counted if people.survey.is_simple else (cases, proportion.size)
            evidence = replace(
                evidence,
                counts=RiskBins.alike(*counts),
                design_effect=_design_effect(proportion),
                is_pooled=is_pooled,
            )
        # The two error rates share the chance of a false finding.
        judged[measure] = verdicts(
            evidence, error_rate / (1 if measure is AUC else len(ERROR_RATES))
        )
        if not (is_corrected or evidence.is_pooled):
            judged[measure] = _if_intervals_agree(judged[measure], proportion, method.prob)
    return judged


def _design_effect(proportion: Proportion) -> np.ndarray | None:
    return None if proportion.covariance is None else proportion.against().design_effect


def with_counts(
    evidence: Evidence, people: People, rate: Proportion, beta: np.ndarray, link: str
) -> Evidence:
    """Add the counts for an exact test, with each group scaled to its effective size."""
    domain, rows = rate.domain, rate.domain.among
    weights = (domain.survey.weights * domain.to_effective_size)[rows]
    score = (people.design.regressors @ beta.mean(0))[rows]
    bins = RiskBins(domain.group[rows], score, weights, weights * people.outcome.values[rows], link)
    return replace(
        evidence, counts=bins.merged(), nuisance=beta, design_effect=_design_effect(rate)
    )


def _if_intervals_agree(
    judged: list[Verdict], proportion: Proportion, prob: float
) -> list[Verdict]:
    """Withdraw each finding whose interval holds 0, since the two are quoted together."""
    gaps = proportion.gaps(prob)
    return [
        verdict._replace(conclusion=INCONCLUSIVE) if low <= 0 <= high else verdict
        for verdict, low, high in zip(judged, gaps["lower"], gaps["upper"], strict=True)
    ]


def conclusions_of(record: Record, judged: Verdicts, group: int) -> Record:
    """A group's conclusion on each estimand, and the main one. The reference has none.

    For a classifier, the main one is on the error rate with the largest clear gap.
    """
    if group == REFERENCE:
        return {}
    conclusions = {estimand.name: judged[estimand][group].conclusion for estimand in judged}
    main = GAMMA
    if FPR in judged:
        clear = [measure for measure in ERROR_RATES if conclusions[measure.name] != INCONCLUSIVE]
        main = max(clear, key=lambda measure: abs(record[measure.gap.name]["mean"]), default=FPR)
    return {"conclusion": conclusions[main.name], "conclusions": conclusions}


def withdraw_doubted(groups: Mapping[str, Record], withheld: bool, resting: np.ndarray) -> None:
    """Make conclusions inconclusive, except the one about the labels as recorded.

    That is all of them if the finding is `withheld`, and else those that involve a `resting` group.
    """
    for group, record in enumerate(groups.values()):
        if group != REFERENCE and (withheld or resting[[REFERENCE, group]].any()):
            record["conclusion"] = INCONCLUSIVE
            conclusions = record.get("conclusions", {})
            conclusions |= dict.fromkeys(conclusions.keys() - {GAMMA.naive.name}, INCONCLUSIVE)
