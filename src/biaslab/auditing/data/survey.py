"""The sampling design: what each person weighs, and who was sampled together."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import DesignColumns
from biaslab.io.tables.column import Column

from .comparisons import numbers_of


@dataclass(frozen=True)
class Survey:
    """A row is `counts` people, each of some `weight`. Without clusters, each is a unit.

    `units` counts each stratum's clusters or people in the whole table, analysed or not, since
    chance also decided which of them hold anybody who is analysed. A survey that `is_simple` has
    no weights, strata or clusters.
    """

    counts: np.ndarray
    weight: np.ndarray
    stratum: np.ndarray
    cluster: np.ndarray | None
    units: np.ndarray
    is_simple: bool

    @property
    def weights(self) -> np.ndarray:
        """The weight of each whole row, which may stand for several people."""
        return self.counts if self.is_simple else self.counts * self.weight

    @functools.cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weight))

    def take(self, rows: np.ndarray | slice, counts: np.ndarray | None = None) -> "Survey":
        return replace(
            self,
            counts=self.counts[rows] if counts is None else counts,
            weight=self.weight[rows],
            stratum=self.stratum[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
        )

    def scaled(self) -> "Survey":
        """The same design, with weights that add up to Kish's effective size."""
        return replace(self, weight=self.weight * self.weights.sum() / (self.weights @ self.weight))

    def within(self, section: np.ndarray) -> "Survey":
        """The design of gaps within sections. What a cluster shares cancels in a gap within it."""
        if self.clusters_in(section, section.max() + 1).max() > 1:
            return self
        return replace(self, cluster=None, units=np.bincount(self.stratum, self.counts))

    def clusters_in(self, group: np.ndarray, groups: int) -> np.ndarray:
        """How many clusters hold anybody of each group. Without clusters it is infinite."""
        if self.cluster is None:
            return np.full(groups, np.inf)
        return np.bincount(np.unique(self.cluster * groups + group) % groups, minlength=groups)

    @property
    def dof(self) -> float:
        """The design's degrees of freedom: the clusters that hold anybody, less their strata.

        A stratum with only one cluster is not subtracted.
        """
        if self.cluster is None:
            return np.inf
        strata = np.unique(self.stratum)
        return max(len(np.unique(self.cluster)) - (self.units[strata] > 1).sum(), 1)


class SamplingFrame(NamedTuple):
    """The design's columns, and how many units each stratum has before any row is chosen."""

    names: DesignColumns
    units: np.ndarray

    @classmethod
    def of(
        cls, names: DesignColumns, columns: Mapping[str, Column], counts: np.ndarray
    ) -> "SamplingFrame":
        known = ~np.any(
            [np.zeros(len(counts), bool), *(columns[n].missing for n in names.given)], 0
        )
        stratum, cluster = _placed(names, columns, len(counts))
        if cluster is None:
            return cls(names, np.bincount(stratum[known], counts[known]))
        _, first = np.unique(cluster[known], return_index=True)
        return cls(names, np.bincount(stratum[known][first]))

    def survey(self, columns: Mapping[str, Column], counts: np.ndarray) -> Survey:
        """The design of some rows, none of which lacks a weight, stratum or cluster."""
        weight = np.ones(len(counts))
        if self.names.weights:
            weight = person_weights(columns[self.names.weights])
            weight = weight / weight.max()
        stratum, cluster = _placed(self.names, columns, len(counts))
        if cluster is not None:
            _, cluster = np.unique(cluster, return_inverse=True)
        return Survey(counts, weight, stratum, cluster, self.units, not self.names.given)

    def lonely_strata(self, survey: Survey, columns: Mapping[str, Column]) -> Iterator[str]:
        strata = np.unique(survey.stratum) if self.names.strata else np.array([], int)
        if len(lonely := strata[self.units[strata] == 1]):
            names = columns[str(self.names.strata)].levels.categories[lonely]
            subject = "A stratum has" if len(lonely) == 1 else f"{len(lonely):,} strata have"
            yield (
                f"{subject} only one sampled unit ({listing(names, 5)}), which is compared with "
                "the overall mean instead. That errs towards wider intervals."
            )


def person_weights(column: Column) -> np.ndarray:
    weights = numbers_of(column, could_be_levels=False).astype(float)
    column.require(~(weights < 0), "a weight cannot be negative")
    return weights


def _placed(
    names: DesignColumns, columns: Mapping[str, Column], rows: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's stratum and cluster. One id in two strata is two clusters."""
    stratum = (
        columns[names.strata].levels.codes.astype(int) if names.strata else np.zeros(rows, int)
    )
    if not names.clusters:
        return stratum, None
    column = columns[names.clusters]
    if column.typed and not column.labels:  # a million ids need not be spelled out and sorted
        _, codes = np.unique(column.exact_values[~column.missing], return_inverse=True)
        ids = np.zeros(rows, int)
        ids[~column.missing] = codes
    else:
        ids = column.levels.codes.astype(int)
    return stratum, stratum * (ids.max() + 1) + ids


def require_replication(survey: Survey, names: DesignColumns, group: np.ndarray) -> None:
    """Refuse a design with too few units to estimate a sampling error from."""
    if survey.clusters_in(group, group.max() + 1).max() < 2:
        raise InputError(
            f"Each group lies in a single cluster of {names.clusters!r}, so a gap between groups "
            "cannot be told from one between clusters. Name smaller clusters, or leave them out."
        )
    if names.strata and survey.units[survey.stratum].max() < 2:
        unit = "cluster" if names.clusters else "person"
        raise InputError(
            f"Every stratum of {names.strata!r} has a single {unit}. Leave out the strata or, if "
            "that column says who was sampled together, name it in --clusters."
        )
