"""Some of the people, by group: their weighted means, and the errors of what they estimate."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from biaslab.auditing.data.survey import Survey

from . import linearisation
from .few_clusters import FewClusters, few_clusters
from .linearisation import Coupling, Influence


class Domain:
    """In each group there are `people`, of `total` weight, who are worth `size` of equal weight."""

    def __init__(
        self, survey: Survey, group: np.ndarray, groups: int, among: np.ndarray | None = None
    ) -> None:
        self.survey, self.group, self.groups = survey, group, groups
        self.among = np.ones(len(group), bool) if among is None else among
        self.weights = survey.weights if among is None else survey.weights * among
        self.people = self.total = self.size = self.count()
        if not survey.is_simple:
            self.total, squares = self.sum(1.0), self.sum(survey.weight)
            self.size = self.total**2 / np.where(squares > 0, squares, 1)
        self._contrasts: dict[int, FewClusters] = {}

    def within(self, rows: np.ndarray) -> "Domain":
        return Domain(self.survey, self.group, self.groups, self.among & rows)

    @property
    def to_effective_size(self) -> np.ndarray:
        """For each row, the factor that makes its group's weights add up to the group's `size`."""
        return (self.size / self.total.clip(1e-300))[self.group]

    @property
    def overall_size_factor(self) -> float:
        """The one factor that makes all the weights add up to Kish's effective size."""
        return self.total.sum() / (self.sum(self.survey.weight).sum() or 1)

    def reweighted(self, factor: np.ndarray | float) -> "Domain":
        """Those who are not among its people get no weight."""
        survey = replace(
            self.survey, weight=self.survey.weight * factor * self.among, is_simple=False
        )
        return Domain(survey, self.group, self.groups, self.among)

    def take(self, rows: np.ndarray) -> "Domain":
        """As `within`, but without the other rows, so that a small part is quick to work on."""
        return Domain(self.survey.take(rows), self.group[rows], self.groups, self.among[rows])

    @property
    def kish_weights(self) -> np.ndarray:
        """Weights that add up to the effective number of people, as a likelihood needs."""
        return self.weights * self.overall_size_factor

    def count(self, rows: np.ndarray | None = None) -> np.ndarray:
        rows = self.among if rows is None else self.among & rows
        return np.bincount(self.group, self.survey.counts * rows, self.groups)

    def sum(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self.group, self.weights * values, self.groups)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each group's weighted mean, which is NaN for a group with nobody."""
        return self.sum(values) / np.where(self.total > 0, self.total, np.nan)

    def means(self, X: np.ndarray) -> np.ndarray:
        """Of each column, as (groups, columns). They are 0 for a group with nobody."""
        return self.by_group(self.weights).T @ X / self.total.clip(1e-300)[:, None]

    def influence(self, values: np.ndarray) -> Influence:
        """Each row's influence on each group's mean."""
        deviations = (values - self.mean(values)[self.group]) / self.total[self.group].clip(1e-300)
        return self.by_group(np.where(self.among, deviations, 0))

    def by_group(self, values: np.ndarray) -> Influence:
        return linearisation.by_group(values, self.group, self.groups)

    @functools.cached_property
    def clusters(self) -> np.ndarray:
        """How many clusters hold anybody of each group."""
        return self.survey.take(self.among).clusters_in(self.group[self.among], self.groups)

    @property
    def greatest_design_effect(self) -> np.ndarray:
        """Each group's design effect, if all the people of a cluster were alike."""
        cluster, weights = self.survey.cluster, self.weights
        if cluster is None:
            return np.ones(self.groups)
        totals = linearisation.by_group(weights, cluster, cluster.max() + 1).T @ self.by_group(
            self.among * 1.0
        )
        return np.maximum((totals**2).sum(0) / self.sum(self.survey.weight).clip(1e-300), 1)

    def covariance(self, *influences: Influence) -> np.ndarray:
        """The covariance, under the design, of the estimates that have these influences.

        A group in one cluster would show no error at all, so it gets that of independent people.
        """
        covariance = linearisation.covariance(self.survey, influences)
        if self.survey.cluster is not None and (lone := self.clusters == 1).any():
            covariance += linearisation.as_if_independent(self.survey, influences, lone[self.group])
        return covariance

    def errors(
        self,
        influences: Sequence[Influence],
        coupling: Coupling | None,
        generator: np.random.Generator,
        count: int,
    ) -> list[np.ndarray]:
        """Draws (count, estimates) of each influence's error, which go with a fit's own draws."""
        if coupling is None:
            errors = linearisation.normal_draws(self.covariance(*influences), generator, count)
        else:
            # [errors | the fit's deviations] is normal, with the regression's mean and residual.
            weight = np.where(self.survey.weight > 0, self.survey.weight, np.inf)
            on_the_fit = sparse.diags_array(1 / weight) @ coupling.weighted_influence
            joint = self.covariance(on_the_fit, *influences)
            width = len(coupling.covariance)
            slopes = np.linalg.pinv(coupling.covariance, hermitian=True) @ joint[:width, width:]
            left = joint[width:, width:] - joint[width:, :width] @ slopes
            errors = coupling.deviations @ slopes + linearisation.normal_draws(
                left, generator, count
            )
        return np.split(
            errors, np.cumsum([part.shape[1] for part in influences[:-1]], dtype=int), 1
        )

    def few_clusters(self, targets: np.ndarray, X: np.ndarray | None = None) -> FewClusters:
        if self.survey.cluster is None:
            return FewClusters.uniform(len(targets))
        X = np.empty((len(self.group), 0)) if X is None else X
        rows = self.among
        return few_clusters(self.survey.take(rows), self.group[rows], X[rows], targets)

    @functools.cached_property
    def for_levels(self) -> FewClusters:
        return self.few_clusters(np.eye(self.groups))

    def for_contrasts(self, base: int = 0) -> FewClusters:
        if base not in self._contrasts:
            self._contrasts[base] = self.few_clusters(contrasts(self.groups, base))
        return self._contrasts[base]


def contrasts(groups: int, base: int = 0) -> np.ndarray:
    """A row for each group's level less the base's."""
    return np.eye(groups) - np.eye(1, groups, base)


def against_reference(by_group: np.ndarray) -> np.ndarray:
    return by_group - by_group[..., :1]


def on_odds_scale(shares: np.ndarray, errors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Add errors to shares on the log-odds scale, so that the shares stay from 0 to 1.

    `centre` holds the shares at which the errors were computed.
    """
    odds = np.exp(np.nan_to_num(errors / np.maximum(centre * (1 - centre), 1e-300)).clip(-30, 30))
    return shares * odds / (1 - shares + shares * odds)
