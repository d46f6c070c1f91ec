"""The sampling error of weighted totals, from how the design's units differ within their strata.

An estimate's `influence` is what each person adds to its error, before their weight.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from biaslab.auditing.data.survey import Survey
from biaslab.inference import summed_over_chunks

Influence: TypeAlias = np.ndarray | sparse.csr_array  # (rows, estimates)
FEW_ROWS = 6
FEW_ESTIMATES = 24  # for which dense products are quicker than sparse ones


class Coupling(NamedTuple):
    """How a fit's draws go with the errors of other estimates from the same people.

    Attributes:
        weighted_influence: Each row's influence on the fit, times the weight that the fit gave it.
        deviations: The draws, less their mean.
        covariance: That of the draws.
    """

    weighted_influence: Influence
    deviations: np.ndarray
    covariance: np.ndarray


def by_group(values: np.ndarray, group: np.ndarray, groups: int) -> sparse.csr_array:
    """Each row's value in the column of its group."""
    return sparse.csr_array((values, group, np.arange(len(group) + 1)), (len(group), groups))


def dense(matrix: Influence) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _gram(mapping: sparse.sparray, influences: Sequence[Influence]) -> np.ndarray:
    parts = [mapping @ influence for influence in influences]
    blocks = {}
    for first, second in itertools.combinations_with_replacement(range(len(parts)), 2):
        blocks[first, second] = dense(parts[first].T @ parts[second])
        blocks[second, first] = blocks[first, second].T
    return np.block([[blocks[row, col] for col in range(len(parts))] for row in range(len(parts))])


def as_if_independent(
    survey: Survey, influences: Sequence[Influence], among: np.ndarray | bool = True
) -> np.ndarray:
    """The covariance that the weights alone would give."""
    roots = survey.weight * survey.counts**0.5 * among
    if sum(influence.shape[1] for influence in influences) > FEW_ESTIMATES:
        return _gram(sparse.diags_array(roots), influences)

    def of_chunk(rows: slice) -> np.ndarray:
        lines = np.vstack([dense(influence[rows]).T for influence in influences]) * roots[rows]
        return lines.dot(lines.T)

    return summed_over_chunks(of_chunk, len(roots))


def covariance(survey: Survey, influences: Sequence[Influence]) -> np.ndarray:
    """For units drawn with replacement. A stratum's only unit is measured from the overall mean."""
    if survey.is_simple:
        return as_if_independent(survey, influences)
    to_units, stratum, copies = sparse.diags_array(survey.weight), survey.stratum, survey.counts
    if survey.cluster is not None:
        to_units = by_group(survey.weights, survey.cluster, survey.cluster.max() + 1).T.tocsr()
        stratum, copies = np.full(to_units.shape[0], stratum[0]), np.ones(to_units.shape[0])
        stratum[survey.cluster] = survey.stratum
    units = survey.units[stratum]
    factor = units / np.maximum(units - 1, 1)
    centring = by_group((factor / units) ** 0.5 * copies * (units > 1), stratum, len(survey.units))
    spread = sparse.diags_array((factor * copies) ** 0.5) @ to_units
    return _gram(spread, influences) - _gram(centring.T @ to_units, influences)


def positive_part(matrix: np.ndarray, power: float = 1.0) -> np.ndarray:
    """A power of a symmetric matrix, with its negative eigenvalues taken as 0."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return vectors * values.clip(0) ** power @ vectors.T


def unseen_share(survey: Survey, influence: Influence) -> np.ndarray:
    """Of estimates that a model gives a variance of 1, how much to add to what the rows show.

    Residuals hide the variance where there are no cases, or where it rests on a few rows. Then the
    shortfall is made up. A moderate one that many rows agree on is real, and is left.
    """
    squares = (sparse.diags_array(survey.weight) @ influence) ** 2
    seen = squares.T @ survey.counts
    shortfall, per_row = (
        (1 - seen).clip(0),
        (squares**2).T @ survey.counts / np.maximum(seen**2, 1e-300),
    )
    return shortfall * np.maximum(shortfall**3, np.minimum(FEW_ROWS * per_row, 1))


def unseen_covariance(survey: Survey, influence: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The same, in the directions in which the rows and an `expected` covariance differ."""
    values, vectors = np.linalg.eigh((expected + expected.T) / 2)
    root = np.sqrt(np.maximum(values, 1e-9 * abs(values).max()))
    _, turn = np.linalg.eigh(
        (vectors / root).T @ as_if_independent(survey, [influence]) @ (vectors / root)
    )
    directions = vectors * root @ turn
    return directions * unseen_share(survey, influence @ (vectors / root @ turn)) @ directions.T


def normal_draws(covariance: np.ndarray, generator: np.random.Generator, count: int) -> np.ndarray:
    sd = np.sqrt(covariance.diagonal().clip(0))
    scale = np.where(sd > 0, sd, 1)
    root = positive_part(covariance / np.outer(scale, scale), 0.5)
    return generator.standard_normal((count, len(sd))) @ root * sd
