"""Applying the rule for conclusions to an audit's outcome, and to its classifier."""

import numpy as np
from scipy.special import logit

from biaslab.auditing.data.people import People
from biaslab.auditing.summary import INCONCLUSIVE
from biaslab.estimands.comparisons import FPR, GAMMA, RATE, TPR, Estimand

from .conclusions import Evidence, Verdict, verdicts
from .count_test import RiskBins
from .estimates import Estimates
from .recorded import Share
from .regression import with_reference

ERROR_RATES = (FPR, TPR)


def _flat(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def on_recorded_labels(people: People, estimates: Estimates, prob: float) -> list[Verdict]:
    naive = estimates.fits["naive"]
    rows, beta = naive.posterior.rows, _flat(naive.draws["beta"])
    bins = RiskBins(
        rows.columns["group"],
        rows.columns["X"] @ beta.mean(0),
        rows.weights,
        rows.weights * rows.columns["Y"],
        naive.regression.family.link,
    )
    gamma = _flat(with_reference(naive.draws["gamma"]))
    evidence = Evidence(gamma, people.count(), bins.merged(), beta, 1 - people.sparseness.share)
    found = verdicts(evidence, 1 - prob)
    return found if beta.size else _if_intervals_agree(found, estimates.shares[RATE], prob)


def on_true_labels(people: People, estimates: Estimates, prob: float) -> list[Verdict]:
    gamma = _flat(estimates.draws[GAMMA])
    return verdicts(
        Evidence(gamma, people.count(), deflation=1 - people.sparseness.share), 1 - prob
    )


def on_error_rates(estimates: Estimates, prob: float) -> dict[Estimand, list[Verdict]]:
    """The two rates share the chance of a false finding."""
    found, corrected = {}, "corrected" in estimates.fits
    for measure in ERROR_RATES:
        share, levels = (
            estimates.shares[measure],
            logit(_flat(estimates.draws[measure]).clip(1e-12, 1 - 1e-12)),
        )
        evidence = Evidence(levels, share.people, None if corrected else RiskBins.alike(*share))
        judged = verdicts(evidence, (1 - prob) / len(ERROR_RATES))
        found[measure] = judged if corrected else _if_intervals_agree(judged, share, prob)
    return found


def _if_intervals_agree(judged: list[Verdict], share: Share, prob: float) -> list[Verdict]:
    """A finding is quoted with the plain interval, which therefore must not hold 0."""
    _, lower, upper = share.interval(prob).gaps()
    return [
        verdict._replace(conclusion=INCONCLUSIVE) if low <= 0 <= high else verdict
        for verdict, low, high in zip(judged, lower, upper, strict=True)
    ]
