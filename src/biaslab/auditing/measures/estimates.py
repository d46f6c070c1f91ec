"""What an audit has estimated of one section, or of the whole table."""

from dataclasses import dataclass, field

import numpy as np

from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import FewClusters, ends_and_median, with_tails
from biaslab.auditing.design.proportions import ByGroup, Proportion
from biaslab.estimands.comparisons import Estimand, Unit

# Each quantity's draws, as (chains, draws, groups), with the reference first.
Draws = dict[Estimand, np.ndarray]


@dataclass
class Estimates:
    """The draws or exact figures of every quantity.

    Attributes:
        everyone: All the section's people.
        complete: Those whom the regression describes.
        adjusted: The allowance for few clusters in the regression's contrasts.
        draws: Each quantity's draws, without the heavier tails that few clusters call for.
        dof: The degrees of freedom of those tails.
        exact: The figures that need no draws.
        proportions: The recorded rates.
    """

    everyone: Domain
    complete: Domain
    adjusted: FewClusters
    draws: Draws = field(default_factory=dict)
    dof: dict[Estimand, np.ndarray] = field(default_factory=dict)
    exact: dict[Estimand, ByGroup] = field(default_factory=dict)
    proportions: dict[Estimand, Proportion] = field(default_factory=dict)

    @property
    def no_gap(self) -> np.ndarray:
        """NaN for a group that has nobody, or has nobody to be compared with, and otherwise 0."""
        return np.where((self.complete.people > 0) & (self.complete.people[0] > 0), 0, np.nan)

    def add(self, draws: Draws, few: FewClusters) -> None:
        for estimand, values in draws.items():
            self.draws[estimand] = few.inflated(values, estimand.unit)
            self.dof[estimand] = few.dof

    def add_unadjusted(self, draws: Draws, domain: Domain) -> None:
        for estimand, values in draws.items():
            few = domain.for_contrasts() if estimand.contrast else domain.for_levels
            self.add({estimand: values}, few)

    def final_draws(self, estimand: Estimand) -> np.ndarray:
        return with_tails(self.draws[estimand], estimand.unit, self.dof[estimand])

    def figures(self, estimand: Estimand, prob: float) -> ByGroup:
        if estimand in self.exact:
            return self.exact[estimand]
        return figures_of(self.draws[estimand], estimand.unit, self.dof[estimand], prob)


def figures_of(draws: np.ndarray, unit: Unit, dof: np.ndarray, prob: float) -> ByGroup:
    """`sd` is the standard error, and only the interval has the tails of Student's t."""
    quantiles = ends_and_median(draws, unit, dof, prob)
    lower, upper = quantiles.lower, quantiles.upper
    mean = draws.mean((0, 1))
    # A very long tail can drag a mean out of its own interval, and then the median says more.
    mean = np.where((mean < lower) | (mean > upper), quantiles.median, mean)
    return {"mean": mean, "sd": draws.std((0, 1), ddof=1), "lower": lower, "upper": upper}
