"""Applying the rule for conclusions to an audit's outcome, and to its classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import logit

from biaslab.auditing.data.people import REFERENCE
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.regression.fitting import Method, flat
from biaslab.auditing.summary import INCONCLUSIVE
from biaslab.estimands.comparisons import AUC, AUC_GAP, ERROR_RATES, FPR, GAMMA, Estimand
from biaslab.estimands.summaries import Record

from .conclusions import Evidence, Verdict, verdicts
from .count_test import RiskBins

Verdicts: TypeAlias = dict[Estimand, list[Verdict]]  # one for each group, the reference included


def evidence_of(estimates: Estimates, gamma: Estimand, is_pooled: bool) -> Evidence:
    draws, dof = flat(estimates.draws[gamma]), estimates.dof[gamma]
    return Evidence(draws, estimates.complete.size, dof, is_pooled=is_pooled)


def judge_recorded(
    evidence: Evidence,
    estimates: Estimates,
    cases: np.ndarray,
    X: np.ndarray,
    slopes: np.ndarray,
    method: Method,
    error_rate: float,
) -> list[Verdict]:
    """With the counts for an exact test, in which each group is scaled to its effective size."""
    domain = estimates.complete
    rate, rows = Proportion.of(domain, cases), domain.among
    weights, score = (domain.weights * domain.to_effective_size)[rows], X @ slopes.mean((0, 1))
    bins = RiskBins(domain.group[rows], score[rows], weights, weights * cases[rows], method.link)
    evidence = replace(
        evidence, counts=bins.merged(), nuisance=flat(slopes), design_effect=_design_effect(rate)
    )
    judged = verdicts(evidence, error_rate)
    is_raw = not (slopes.size or evidence.is_pooled)
    return _if_intervals_agree(judged, rate, method.prob) if is_raw else judged


def judge_classifier(
    estimates: Estimates, prob: float, error_rate: float, is_corrected: bool, is_pooled: bool
) -> Verdicts:
    judged = {}
    for measure in (m for m in (*ERROR_RATES, AUC) if m in estimates.proportions):
        proportion = estimates.proportions[measure]
        rarest = 0.25 / (proportion.size + 1) if is_corrected else 1e-12
        levels = logit(flat(estimates.draws[measure]).clip(rarest, 1 - rarest))
        gap = AUC_GAP if measure is AUC else measure.gap
        evidence = Evidence(levels, proportion.size, estimates.dof[gap])
        if measure is not AUC:
            if is_corrected:  # these counts are already effective
                counts = _as_counts(flat(estimates.draws[measure]), proportion.size)
                design_effect: np.ndarray | None = np.ones(len(proportion.size))
            else:
                counts, design_effect = _recorded_counts(proportion), _design_effect(proportion)
            bins = RiskBins.alike(*counts)
            evidence = replace(
                evidence, counts=bins, design_effect=design_effect, is_pooled=is_pooled
            )
        # The two error rates share the chance of a false finding.
        sharing = 1 if measure is AUC else len(ERROR_RATES)
        judged[measure] = verdicts(evidence, error_rate / sharing)
        if not (is_corrected or evidence.is_pooled):
            judged[measure] = _if_intervals_agree(judged[measure], proportion, prob)
    return judged


def _recorded_counts(proportion: Proportion) -> tuple[np.ndarray, np.ndarray]:
    """Hits and people, which under a design are scaled to the effective size."""
    if proportion.domain.survey.is_simple:
        return proportion.counted
    return np.nan_to_num(proportion.rate) * proportion.size, proportion.size


def _as_counts(shares: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hits and people that would say as much as these draws do, but no more than `most`."""
    mean, variance = np.nan_to_num([shares.mean(0), shares.var(0)])
    people = np.minimum(mean * (1 - mean) / variance.clip(1e-300), most)
    return mean * people, people


def _design_effect(proportion: Proportion) -> np.ndarray | None:
    return None if proportion.covariance is None else proportion.against().design_effect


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
