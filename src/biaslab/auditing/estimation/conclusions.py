"""Which groups differ from the reference, with about one chance in twenty of naming any wrongly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER

from .count_test import RiskBins

PLENTY = 100  # of each outcome, from which a posterior is as good as normal
FEWEST_TO_STAND_OUT = 5
ALIKE = 0.01  # the least p-value of groups that agree with each other


class Verdict(NamedTuple):
    """`critical` is the number of standard deviations that the conclusion needed."""

    conclusion: str
    critical: float


@dataclass(frozen=True)
class Evidence:
    """`levels` are draws (draws, groups) on a scale where they are about normal, NaN for no data.

    `counts` allow an exact test. That holds the `nuisance` draws at their mean, and is discounted
    for it, and again by `deflation`.
    """

    levels: np.ndarray
    people: np.ndarray
    counts: RiskBins | None = None
    nuisance: np.ndarray | None = None
    deflation: float = 1.0

    def contrast(self, group: int, others: np.ndarray) -> np.ndarray:
        weights = self.people[others] / self.people[others].sum()
        return self.levels[:, group] - self.levels[:, others] @ weights

    def z(self, group: int, others: np.ndarray) -> float:
        draws = self.contrast(group, others)
        if self.counts is None or min(self._rarer([group]), self._rarer(others)) >= PLENTY:
            return self.deflation * draws.mean() / (draws.std() or np.inf)
        return self.deflation * self.counts.z(group, others) * self._unexplained(draws) ** 0.5

    def _rarer(self, groups: np.ndarray | list[int]) -> float:
        assert self.counts
        bins = np.isin(self.counts.group, groups)
        cases = self.counts.cases[bins].sum()
        return min(cases, self.counts.people[bins].sum() - cases)

    def _unexplained(self, draws: np.ndarray) -> float:
        """The share of a contrast's variance that would remain if the nuisance were known."""
        if (
            self.nuisance is None
            or not self.nuisance.size
            or 2 * self.nuisance.shape[1] > len(draws)
        ):
            return 1.0
        centred, (count, width) = self.nuisance - self.nuisance.mean(0), self.nuisance.shape
        centred /= centred.std(0)
        slopes = np.linalg.solve(centred.T @ centred + 1e-9 * np.eye(width), centred.T @ draws)
        return min((draws - centred @ slopes).var() / draws.var() * count / (count - width), 1)

    def agree(self, groups: np.ndarray) -> bool:
        """Cochran's test that the groups share one level."""
        shares = self.people[groups] / self.people[groups].sum()
        centred = self.levels[:, groups] - (self.levels[:, groups] @ shares)[:, None]
        statistic = (centred.mean(0) ** 2 / centred.var(0)) @ (1 - shares)
        return bool(chdtrc(len(groups) - 1, statistic) > ALIKE)


def critical_value(error_rate: float) -> float:
    return float(ndtri(1 - error_rate / 2))


def verdicts(evidence: Evidence, error_rate: float) -> list[Verdict]:
    """One for each group, the reference included.

    A group must differ from the reference after Bonferroni's correction. Or it must differ without
    that, and stand out from all the others taken together while they agree, which finds one badly
    treated group among many far more often.
    """
    (measured,) = np.nonzero(np.isfinite(evidence.levels).all(0))
    alone, together = (critical_value(error_rate / k) for k in (1, max(len(measured) - 1, 1)))
    found = [Verdict(INCONCLUSIVE, together)] * evidence.levels.shape[1]
    reference = np.array([0])
    for group in measured[1:].tolist() if 0 in measured else ():
        ends = np.quantile(
            evidence.contrast(group, reference), [error_rate / 2, 1 - error_rate / 2]
        )
        if ends[0] <= 0 <= ends[1]:
            continue
        sign, rest = np.sign(ends[0]), measured[measured != group]
        z, conclusion = sign * evidence.z(group, reference), HIGHER if sign > 0 else LOWER
        if z > together:
            found[group] = Verdict(conclusion, together)
        elif (
            z > alone
            and len(measured) >= FEWEST_TO_STAND_OUT
            and sign * evidence.z(group, rest) > critical_value(error_rate / (2 * len(rest)))
            and evidence.agree(rest)
        ):
            found[group] = Verdict(conclusion, alone)
    return found
