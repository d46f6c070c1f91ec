"""What an audit has estimated: its fits, and the draws or exact figures of every quantity."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import FewClusters, ends_and_median, with_tails
from biaslab.auditing.design.proportions import ByGroup, Proportion
from biaslab.auditing.regression.fitting import Draws, Fitted
from biaslab.estimands.comparisons import Estimand, Unit


@dataclass
class Estimates:
    """The fits of one audit, and what was computed from them.

    Attributes:
        domain: The people whom the estimates describe.
        fits: "naive", and perhaps "corrected", "sceptical" or one for each pooled measure.
        main: The fit that predicts the recorded labels.
        beta: Draws of the coefficients of the standardised covariates.
        adjusted: The allowance for few clusters in the regression's contrasts.
        draws: Each quantity's draws, without the heavier tails that few clusters call for.
        dof: The degrees of freedom of those tails.
        exact: The figures that need no draws.
        proportions: The recorded rates.
        explained: Each covariate's part of a numeric gap.
    """

    domain: Domain
    fits: dict[str, Fitted]
    main: Fitted
    beta: np.ndarray
    adjusted: FewClusters
    draws: Draws = field(default_factory=dict)
    dof: dict[Estimand, np.ndarray] = field(default_factory=dict)
    exact: dict[Estimand, ByGroup] = field(default_factory=dict)
    proportions: Mapping[Estimand, Proportion] = field(default_factory=dict)
    explained: dict[str, ByGroup] = field(default_factory=dict)

    def add(self, draws: Draws, of_contrasts: FewClusters, of_levels: FewClusters) -> None:
        for estimand, values in draws.items():
            few = of_contrasts if estimand.contrast else of_levels
            self.draws[estimand] = few.inflated(values, estimand.unit)
            self.dof[estimand] = few.dof

    def add_unadjusted(self, draws: Draws, domain: Domain) -> None:
        self.add(draws, domain.for_contrasts(), domain.for_levels)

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
