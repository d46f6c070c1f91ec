"""A proportion in each group, with intervals that follow the design.

Each is the plain interval for as many independent people as would give the same precision (Korn
and Graubard, 1998). A gap has a number of its own, since groups may share their clusters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from biaslab.auditing.data.people import REFERENCE
from biaslab.estimands.comparisons import Estimand
from biaslab.estimands.summaries import Record

from .counts import Interval, Tally
from .domain import Domain
from .linearisation import Influence, normal_draws, unseen_share

ByGroup: TypeAlias = dict[str, np.ndarray]  # an estimate's fields


def one_group(fields: ByGroup, group: int) -> Record | None:
    """One group's figures, or None if it has none."""
    if np.isnan(fields["mean"][group]):
        return None
    return {name: values[group] for name, values in fields.items()}


def figures_for(figures: Mapping[Estimand, ByGroup], group: int) -> Record:
    """One group's figures of each estimand, by name. The reference has no contrasts."""
    return {
        estimand.name: one_group(fields, group)
        for estimand, fields in figures.items()
        if group != REFERENCE or not estimand.contrast
    }


class Pairs(NamedTuple):
    """For each group, its effective counts and the base's, when the two are compared."""

    group: Tally
    base: Tally
    design_effect: np.ndarray
    dof: np.ndarray

    def intervals(self, prob: float) -> tuple[Interval, Interval]:
        return self.group.interval(prob, self.dof), self.base.interval(prob, self.dof)


@dataclass(frozen=True)
class Proportion:
    """`counted` is unweighted. `influence` and `covariance` are None for independent people."""

    domain: Domain
    counted: Tally
    rate: np.ndarray
    size: np.ndarray
    influence: Influence | None = None
    covariance: np.ndarray | None = None

    @classmethod
    def of(cls, domain: Domain, hits: np.ndarray) -> "Proportion":
        counted = Tally(domain.count(hits), domain.people)
        if domain.survey.is_simple:
            return cls(domain, counted, counted.rate, domain.size)
        rate, influence = domain.mean(hits).clip(0, 1), domain.influence(hits)
        expected = np.nan_to_num(_binomial(rate, domain.size))
        standardised = influence @ sparse.diags_array(np.where(expected > 0, expected, 1) ** -0.5)
        unseen = expected * unseen_share(domain.survey, standardised)
        covariance = domain.covariance(influence) + np.diag(unseen)
        return cls(domain, counted, rate, domain.size, influence, covariance)

    def _share(self, effect: np.ndarray, group: int | slice = slice(None)) -> Tally:
        if self.covariance is None:
            return Tally(*(counts[group] * effect for counts in self.counted))
        people = self.size[group] / effect
        return Tally(np.nan_to_num(self.rate[group]) * people, people)

    @property
    def effective(self) -> Tally:
        if self.covariance is None:
            return self.counted
        step = 1 / np.where(self.size > 0, self.size, np.nan)
        expected = _binomial(self.rate, self.size)
        effect = _design_effect(self.covariance.diagonal(), expected, step**2)
        if (uniform := (expected == 0)).any():  # so nothing shows that a cluster's people differ
            effect = np.where(uniform, self.domain.greatest_design_effect, effect)
        return self._share(effect)

    def against(self, base: int = 0, relative: bool = False) -> Pairs:
        effect, few = np.ones(len(self.rate)), self.domain.for_contrasts(base)
        if self.covariance is not None:
            slope = 1 / np.where(self.rate > 0, self.rate, np.inf) if relative else effect
            joint = self.covariance * np.outer(slope, slope)
            variance = joint.diagonal() + joint[base, base] - 2 * joint[base]
            expected = slope**2 * _binomial(self.rate, self.size)
            step = (slope / np.where(self.size > 0, self.size, np.nan)) ** 2
            effect = _design_effect(variance, expected + expected[base], step + step[base])
            if (uniform := (expected + expected[base] == 0)).any():
                greatest = self.domain.greatest_design_effect
                effect = np.where(uniform, np.maximum(greatest, greatest[base]), effect)
            effect *= few.inflation
        return Pairs(self._share(effect), self._share(effect, base), effect, few.dof)

    def levels(self, prob: float) -> ByGroup:
        inflation, dof = self.domain.for_levels
        share = Tally(*(counts / inflation for counts in self.effective))
        return share.interval(prob, dof).as_estimates(prob, dof)

    def gaps(self, prob: float) -> ByGroup:
        pairs = self.against()
        return Interval.gaps(*pairs.intervals(prob)).as_estimates(prob, pairs.dof)

    def ratios(self, prob: float) -> ByGroup:
        pairs = self.against(relative=True)
        return Interval.ratios(*pairs.intervals(prob)).as_estimates(prob, pairs.dof)


def _binomial(rate: np.ndarray, size: np.ndarray) -> np.ndarray:
    return rate * (1 - rate) / np.where(size > 0, size, np.nan)


def _design_effect(
    variance: np.ndarray, expected: np.ndarray, one_person: np.ndarray
) -> np.ndarray:
    """Units that happen to agree exactly do not make an estimate exact, hence `one_person`."""
    variance = np.maximum(variance, np.minimum(expected, variance.clip(0) + one_person))
    return np.where(expected > 0, variance / np.where(expected > 0, expected, 1), 1)


def joint_draws(
    proportions: Sequence[Proportion], generator: np.random.Generator, shape: tuple[int, int]
) -> list[np.ndarray]:
    """Beta draws of each, put in an order that gives them the design's correlations."""
    draws = [proportion.effective.draws(generator, shape) for proportion in proportions]
    influences = [p.influence for p in proportions if p.influence is not None]
    if not influences:
        return draws
    covariance, count = proportions[0].domain.covariance(*influences), shape[0] * shape[1]
    variances = np.concatenate(
        [p.covariance.diagonal() for p in proportions if p.covariance is not None]
    )
    np.fill_diagonal(covariance, np.maximum(variances, covariance.diagonal()) + 1e-30)
    ranks = normal_draws(covariance, generator, count).argsort(0).argsort(0)
    ordered = np.sort(np.concatenate(draws, -1).reshape(count, -1), axis=0)
    return np.split(np.take_along_axis(ordered, ranks, 0).reshape(*shape, -1), len(draws), -1)
