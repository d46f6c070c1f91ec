"""Whether two sets of people have an outcome equally often, judged rightly even from a few cases.

Without covariates this is Fisher's exact test, in its mid-p form. Skovgaard's saddlepoint
approximation gives that closely, and also serves people whose risks differ.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_ndtr, logit, logsumexp, ndtri_exp

from biaslab.models.distributions.label import Link

BIN_WIDTH = 0.05


class RiskBins(NamedTuple):
    """People of one group and nearly one `score`, which the covariates add to their risk."""

    group: np.ndarray
    score: np.ndarray
    people: np.ndarray
    cases: np.ndarray
    link: str = "logit"

    @classmethod
    def alike(cls, cases: np.ndarray, people: np.ndarray) -> "RiskBins":
        """One bin for each group, for when no covariate tells its people apart."""
        return cls(np.arange(len(people)), np.zeros(len(people)), people, cases)

    def merged(self) -> "RiskBins":
        score = self.score.clip(-40, 40)
        steps = (score / BIN_WIDTH).round().astype(int)
        width = np.ptp(steps) + 1
        bins = self.group * width + steps - steps.min()
        filled = np.flatnonzero(np.bincount(bins))
        people, cases, scores = (
            np.bincount(bins, values)[filled]
            for values in (self.people, self.cases, self.people * score)
        )
        return RiskBins(filled // width, scores / people, people, cases, self.link)

    def z(self, group: int, others: np.ndarray) -> float:
        """A standard normal deviate, positive if the group has more cases than the others."""
        mine, theirs = self.group == group, np.isin(self.group, others)
        both = mine | theirs
        cases, people = self.cases[both].sum(), self.people[both].sum()
        if not 0 < cases < people:
            return 0.0
        link = Link(self.link)
        level = brentq(
            lambda a: self.people[both] @ link.cdf(a + self.score[both], np) - cases, -90, 90
        )
        log_odds = logit(link.cdf(level + self.score, np).clip(1e-14, 1 - 1e-14))

        expected = self.people[mine] @ expit(log_odds[mine])
        count = self.cases[mine].sum()
        side = np.sign(count - expected)
        if abs(count - expected) <= 0.5:
            return 0.0
        # The most extreme count has nothing beyond it, and gets the whole of its probability.
        fewest, most = (
            max(0, cases - self.people[theirs].sum()),
            min(cases, self.people[mine].sum()),
        )
        edges = [edge for edge in (count - 0.5, count + 0.5) if fewest < edge < most]
        sets = [(log_odds[rows], self.people[rows]) for rows in (mine, theirs)]
        tails = [log_ndtr(-side * _deviate(sets, (edge, cases - edge))) for edge in edges]
        return float(-side * ndtri_exp(logsumexp(tails) - np.log(len(tails))))


def _deviate(sets: list[tuple[np.ndarray, np.ndarray]], counts: tuple[float, float]) -> float:
    """The normal deviate of the first set's count, which lies between two whole numbers."""
    # Barndorff-Nielsen's  r* = r + log(u / r) / r,  where r is the signed root of twice the gain in
    # log likelihood, and u is Wald's statistic with Skovgaard's correction for whole numbers.
    first, second = (_tilted(*people, count) for people, count in zip(sets, counts, strict=True))
    shift = first.shift - second.shift
    root = np.sign(shift) * np.sqrt(2 * max(first.gain + second.gain, 0))
    if abs(root) < 0.01:  # the correction is 0 / 0 there
        return root
    null_variance = sum(people @ (expit(odds) * expit(-odds)) for odds, people in sets)
    wald = 2 * np.sinh(shift / 2) * np.sqrt(first.variance * second.variance / null_variance)
    return root + np.log(wald / root) / root


class _Tilt(NamedTuple):
    """The shift in log odds that makes a count expected, and the log likelihood that it gains."""

    shift: float
    gain: float
    variance: float


def _tilted(log_odds: np.ndarray, people: np.ndarray, count: float) -> _Tilt:
    shift = brentq(lambda t: people @ expit(log_odds + t) - count, -90, 90)
    gain = shift * count - people @ (np.logaddexp(0, log_odds + shift) - np.logaddexp(0, log_odds))
    return _Tilt(shift, gain, people @ (expit(log_odds + shift) * expit(-log_odds - shift)))
