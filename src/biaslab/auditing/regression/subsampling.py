"""Totals over many rows at many draws, without visiting every pair of them.

Every draw is scored on a sample of the rows. What the sample misses is nearly linear in the
parameters, so it is measured on all the rows at one point for each parameter. The result is used
only if it agrees with all the rows at draws that played no part in it.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from biaslab.inference import Rows

LEAST_SAMPLE, LEAST_IN_A_GROUP, GROWTH = 512, 16, 2
CHECKS = 8
TOLERANCE = 0.03  # standard deviations, which is about the Monte Carlo error of a mean
# Imputed labels give far wider draws, so that would take most of the rows. An error of this size
# adds 0.5% to a standard deviation, which is less than its Monte Carlo error.
TOLERANCE_IF_IMPUTED = 0.1

# (rows, parameter vectors) -> a vector of totals for each
Totals: TypeAlias = Callable[[Rows, np.ndarray], np.ndarray]


def totals_by_sample(
    totals: Totals,
    rows: Rows,
    thetas: np.ndarray,
    score_variances: Callable[[], np.ndarray],
    closeness: Callable[[np.ndarray], Callable[[np.ndarray], bool]],
) -> np.ndarray:
    """The totals at each of `thetas`, of which the first is their mean and is always exact.

    `closeness` takes rough totals at all of them, and gives a test of the errors at a few.
    """
    count, size = thetas.shape
    if len(rows.weights) < 3 * LEAST_SAMPLE or 4 * (size + CHECKS) > count:
        return totals(rows, thetas)
    offsets = thetas - thetas[0]
    variances, directions = np.linalg.eigh(offsets.T @ offsets / count)
    varying = variances > 1e-14 * variances.max()
    directions, spreads = directions[:, varying], np.sqrt(variances[varying])
    anchors = np.vstack([thetas[0], thetas[0] + (directions * spreads).T])
    distances = offsets @ (directions / spreads)
    # Half of the checks are spread over the chains, and half are the farthest draws.
    farthest = np.argsort(np.einsum("ij,ij->i", distances, distances))[-CHECKS // 2 :]
    checks = np.append(np.linspace(1, count - 1, CHECKS // 2).astype(int), farthest)
    tried = np.vstack([anchors, thetas[checks]])
    at_anchors, at_checks = np.split(totals(rows, tried), [len(anchors)])

    def linear(at_anchors: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return at_anchors[0] + distances @ (at_anchors[1:] - at_anchors[0])

    is_close = closeness(linear(at_anchors, distances))
    for sample in _samples(rows, score_variances()):
        at_sampled_anchors, at_sampled_checks = np.split(totals(sample, tried), [len(anchors)])
        missed = at_anchors - at_sampled_anchors
        if is_close(at_sampled_checks + linear(missed, distances[checks]) - at_checks):
            return totals(sample, thetas) + linear(missed, distances)
    return totals(rows, thetas)


def _samples(rows: Rows, score_variances: np.ndarray) -> Iterator[Rows]:
    """Ever larger ones, up to half of the rows, weighted to stand for all.

    A row's part in the error grows with the variance of its score. Half of a sample is shared
    equally among the groups, since each has totals of its own.
    """
    group, need = rows.columns["group"], rows.weights * score_variances + 1e-300
    by_group = np.bincount(group, need)
    groups = int(np.count_nonzero(by_group))
    shares = need * (1 / by_group.sum() + 1 / (groups * by_group.clip(1e-300)))[group] / 2
    uniforms = np.random.default_rng(0).random(len(shares))
    size = max(LEAST_SAMPLE, LEAST_IN_A_GROUP * groups)
    while (chosen := uniforms < size * shares).mean() < 0.5 and size < 4 * len(shares):
        sample = rows.where(chosen)
        yield sample._replace(weights=sample.weights / np.minimum(size * shares[chosen], 1))
        size *= GROWTH
