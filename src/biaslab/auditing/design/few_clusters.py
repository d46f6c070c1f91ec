"""What few clusters do to a variance: its estimate is too small, and uncertain in itself.

Both are worked out for a linear model in which every group has a random effect in every cluster,
as Bell and McCaffrey (2002) proposed. So a group in 3 of 30 clusters counts as having few.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from biaslab.auditing.data.survey import Survey
from biaslab.estimands.comparisons import Unit

from .linearisation import by_group

CLUSTER_VARIANCE = 0.05  # as a part of one person's
MOST_INFLUENTIAL = 100  # clusters, beyond which each has too little leverage to matter
Transform = Callable[[np.ndarray], np.ndarray]


class FewClusters(NamedTuple):
    """For each group, the factor that a variance needs, and its degrees of freedom."""

    inflation: np.ndarray
    dof: np.ndarray

    @classmethod
    def uniform(cls, groups: int, dof: float = np.inf) -> "FewClusters":
        return cls(np.ones(groups), np.full(groups, dof))

    def inflated(self, draws: np.ndarray, unit: Unit) -> np.ndarray:
        return (
            draws if (self.inflation == 1).all() else _stretched(draws, unit, self.inflation**0.5)
        )


def critical_value(error_rate: float, dof: np.ndarray | float = np.inf) -> np.ndarray:
    """The critical value of a two-sided test, from Student's t or the normal distribution."""
    normal = -special.ndtri(error_rate / 2)
    return np.where(np.isinf(dof), normal, -special.stdtrit(dof, error_rate / 2))


def as_normal(t: np.ndarray | float, dof: np.ndarray | float) -> np.ndarray:
    """The normal deviate with the same tail."""
    z = -np.sign(t) * special.ndtri(np.maximum(special.stdtr(dof, -np.abs(t)), 1e-300))
    return np.where(np.isinf(dof), t, z)


def with_tails(draws: np.ndarray, unit: Unit, dof: np.ndarray) -> np.ndarray:
    """Normal-shaped draws (chains, draws, groups), each moved to its place in Student's t."""
    if np.isinf(dof).all():
        return draws
    count = draws.shape[0] * draws.shape[1]
    ranks = stats.rankdata(draws.reshape(count, -1), "ordinal", axis=0, nan_policy="omit")
    distinct, place = np.unique(dof, return_inverse=True)
    tails = (np.arange(count)[:, None] + 0.5) / count
    factors = special.stdtrit(distinct, tails) / special.ndtri(tails)
    chosen = factors[np.nan_to_num(ranks, nan=1).astype(int) - 1, place]
    return _stretched(draws, unit, chosen.reshape(draws.shape))


class Quantiles(NamedTuple):
    lower: np.ndarray
    median: np.ndarray
    upper: np.ndarray


def ends_and_median(draws: np.ndarray, unit: Unit, dof: np.ndarray, prob: float) -> Quantiles:
    """The lower end, median and upper end that draws (..., groups) would have `with_tails`."""
    # One sort along contiguous rows is several times as fast as `np.quantile`.
    ordered = np.sort(np.ascontiguousarray(draws.reshape(-1, draws.shape[-1]).T))
    places, parts = np.divmod((ordered.shape[1] - 1) * np.array([1 - prob, 1, 1 + prob]) / 2, 1)
    below, above = (ordered[:, places.astype(int) + step] for step in (0, 1))
    quantiles = (below + parts * (above - below)).T
    if np.isfinite(dof).any():
        factors = critical_value(1 - prob, dof) / critical_value(1 - prob)
        (quantiles,) = _stretched(quantiles[None], unit, factors)
    return Quantiles(*quantiles)


def _stretched(draws: np.ndarray, unit: Unit, factors: np.ndarray) -> np.ndarray:
    """Move the draws away from their median by these factors, on a scale without bounds."""
    scales: dict[Unit, tuple[Transform, Transform]] = {
        Unit.SHARE: (special.logit, special.expit),
        Unit.AREA: (special.logit, special.expit),
        Unit.RATIO: (np.log, lambda x: np.exp(x.clip(-700, 700))),
        Unit.POINTS: (np.asarray, lambda x: x.clip(-1, 1)),
    }
    forward, back = scales.get(unit, (np.asarray, np.asarray))
    with np.errstate(divide="ignore", invalid="ignore"):
        free = forward(draws)
        middle = np.median(free, axis=(0, 1))
        stretched = back(middle + factors * (free - middle))
    return np.where(np.isfinite(free) & np.isfinite(middle), stretched, draws)


def few_clusters(
    survey: Survey, group: np.ndarray, X: np.ndarray, targets: np.ndarray
) -> FewClusters:
    """`targets` has a row for each sum of the groups' levels that is estimated, given `X`."""
    groups = targets.shape[1]
    if survey.cluster is None or not len(group):
        return FewClusters.uniform(len(targets))
    # A cell is one group in one cluster. Its mean has the variance
    #     CLUSTER_VARIANCE + sum(w^2) / sum(w)^2
    # and moves the least-squares coefficients by  W m (X'WX)^-1,  for its weight W and mean row m.
    keys, cell = np.unique(survey.cluster * groups + group, return_inverse=True)
    _, cluster = np.unique(keys // groups, return_inverse=True)
    to_cells = by_group(survey.weights, cell, len(keys)).T
    total = to_cells.sum(1)
    variance = CLUSTER_VARIANCE + (to_cells @ survey.weight) / total**2
    means = np.hstack([np.eye(groups)[keys % groups], to_cells @ X / total[:, None]])
    information = (means.T * total) @ means
    information[groups:, groups:] = (X.T * survey.weights) @ X
    inverse = np.linalg.pinv(information, hermitian=True)
    fitted = (means * total[:, None]) @ inverse  # what each cell adds to each coefficient
    of_coefficients = (fitted.T * variance) @ fitted

    # For each target, with v the true variance and R the covariance of the residual totals,
    #     inflation = v / trace(R),  dof = trace(R)^2 / sum(R^2)   (Satterthwaite)
    allowances, clusters, units = [], cluster.max() + 1, survey.units.sum()
    for target in targets:
        share = fitted[:, :groups] @ target
        by_cluster = np.bincount(cluster, share**2 * variance)
        top = np.argsort(-by_cluster)[:MOST_INFLUENTIAL]
        shares = by_group(share, cluster, clusters).T.tocsr()[top]
        lost = shares @ means
        crossed = lost @ ((shares * variance) @ fitted).T
        # The covariance of those clusters' residual totals.
        residual = np.diag(by_cluster[top]) - crossed - crossed.T + lost @ of_coefficients @ lost.T
        expected = np.trace(residual) + by_cluster.sum() - by_cluster[top].sum()
        squares = (residual**2).sum() + max(
            by_cluster @ by_cluster - by_cluster[top] @ by_cluster[top], 0
        )
        if expected <= 1e-6 * by_cluster.sum():
            allowances.append((1.0, 1.0))
        else:
            allowances.append(
                (by_cluster.sum() / expected * (units - 1) / units, expected**2 / squares)
            )
    inflation, dof = np.transpose(allowances)
    dof = np.maximum(dof * min(survey.dof / max(clusters - 1, 1), 1), 1)
    lone = targets[:, survey.clusters_in(group, groups) == 1].any(1)
    return FewClusters(np.where(lone, 1, inflation), np.where(lone, 1, dof))
