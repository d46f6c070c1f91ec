"""Which groups differ from the reference, with about one chance in twenty of naming any wrongly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from biaslab.auditing.design.few_clusters import as_normal, critical_value, ends_and_median
from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER
from biaslab.estimands.comparisons import Unit

from .count_test import RiskBins
from .resampling_test import Residuals

PLENTY = 100  # of each outcome, from which a posterior is as good as normal
FEWEST_TO_STAND_OUT = 5
ALIKE = 0.01  # the least p-value of groups that agree with each other


class Verdict(NamedTuple):
    """`critical` is the number of standard deviations that the conclusion needed."""

    conclusion: str
    critical: float


@dataclass(frozen=True)
class Evidence:
    """What is known about each group's level, from which a verdict is reached.

    Attributes:
        levels: Draws, as (draws, groups), on a scale where they are about normal. They are NaN for
            a group with no data.
        people: Each group's effective size.
        dof: Each group's degrees of freedom under the sampling design.
        counts: The counts for an exact test, if one applies.
        nuisance: Draws of the coefficients that the exact test holds at their mean. Its z is
            discounted for their uncertainty.
        deflation: A factor on every z, for a regression with few people for each column.
        design_effect: Under a sampling design, what discounts the exact test in place of
            `nuisance`.
        is_pooled: Whether the levels come from partial pooling.
        residuals: For an amount, what a test by resampling needs. That test must agree.
    """

    levels: np.ndarray
    people: np.ndarray
    dof: np.ndarray
    counts: RiskBins | None = None
    nuisance: np.ndarray | None = None
    deflation: float = 1.0
    design_effect: np.ndarray | None = None
    is_pooled: bool = False
    residuals: Residuals | None = None

    def contrast(self, group: int, others: np.ndarray) -> np.ndarray:
        weights = self.people[others] / self.people[others].sum()
        return self.levels[:, group] - self.levels[:, others] @ weights

    def z(self, group: int, others: np.ndarray, enough: float = np.inf) -> float:
        """The z of a group against some others, from the exact test if either has few outcomes.

        A pooled posterior whose own z reaches `enough` needs no exact test.
        """
        draws = self.contrast(group, others)
        z = draws.mean() / (draws.std() or np.inf)
        is_settled = self.is_pooled and abs(as_normal(z, self.dof[group])) > enough
        if (
            self.counts
            and not is_settled
            and min(self._rarer([group]), self._rarer(others)) < PLENTY
        ):
            counted = self.counts.z(group, others)
            if self.design_effect is None:
                counted *= self._unexplained(draws) ** 0.5
            else:
                counted /= self.design_effect[group] ** 0.5
            if self.is_pooled:  # its own people may show it, or the groups that are like it
                z = max(z, counted) if z > 0 else min(z, counted)
            else:
                z = counted if self.design_effect is None else min(z, counted, key=abs)
        z = self.deflation * float(as_normal(z, self.dof[group]))
        if self.residuals:
            sizes = self.people[group], self.people[others].sum()
            return min(z, self.residuals.z(draws.mean(), sizes), key=abs)
        return z

    def directions(self, error_rate: float) -> np.ndarray:
        """1 or -1 where the interval against the reference lies on that side of 0, and else 0."""
        draws = self.levels - self.levels[:, :1]
        interval = ends_and_median(draws, Unit.SCORE, self.dof, 1 - error_rate)
        return (interval.lower > 0) * 1 - (interval.upper < 0)

    @property
    def measured(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.levels).all(0) & (self.people > 0))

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


def verdicts(evidence: Evidence, error_rate: float) -> list[Verdict]:
    """One for each group, the reference included.

    A group must differ from the reference after Bonferroni's correction. Or it must differ without
    that, and stand out from all the others taken together while they agree, which finds one badly
    treated group among many far more often.
    """
    measured = evidence.measured
    alone, together = (
        float(critical_value(error_rate / k)) for k in (1, max(len(measured) - 1, 1))
    )
    by_group = [Verdict(INCONCLUSIVE, together)] * evidence.levels.shape[1]
    reference, directions = np.array([0]), evidence.directions(error_rate)
    for group in measured[1:].tolist() if 0 in measured else ():
        if not (sign := directions[group]):
            continue
        rest = measured[measured != group]
        z = sign * evidence.z(group, reference, together / evidence.deflation)
        conclusion = HIGHER if sign > 0 else LOWER
        if z > together:
            by_group[group] = Verdict(conclusion, together)
        elif (
            z > alone
            and not evidence.is_pooled
            and len(measured) >= FEWEST_TO_STAND_OUT
            and sign * evidence.z(group, rest) > critical_value(error_rate / (2 * len(rest)))
            and evidence.agree(rest)
        ):
            by_group[group] = Verdict(conclusion, alone)
    return by_group
