"""Columns that allow for every function in a basis, at the cost of a few coefficients.

Regress each group's indicator on the basis, and add the fitted values to the covariates. By the
Frisch-Waugh-Lovell theorem, a linear model then gives the gaps that it would with the whole basis.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab.auditing.data.factors import Variables
from biaslab.auditing.design.domain import Domain
from biaslab.inference import DesignMatrix, in_row_chunks, summed_over_chunks

from .basis import Basis, basis_for, sample_of

ROWS_AT_ONCE = 4096
NEGLIGIBLE = 1e-4  # of a column's size, which is well above the rounding of single precision
PEOPLE_PER_COLUMN, MOST_COLUMNS = 100, 32


class Balance(NamedTuple):
    """What a basis adds to the formula. Each column has a standard deviation of 1.

    Attributes:
        basis: The functions that are allowed for.
        columns: The balancing columns, as (rows, columns). They never see the outcome.
        trend: What the basis adds to them in predicting an outcome, as one column or none.
        spent: The number of parameters that the trend took from that outcome.
    """

    basis: Basis
    columns: np.ndarray
    trend: np.ndarray
    spent: int


def balance(
    domain: Domain, groups: int, X: np.ndarray, variables: Variables, y: np.ndarray | None
) -> Balance:
    """The domain's groups are cells, of which each section has `groups`."""
    people, width = domain.size.sum(), X.shape[1]
    basis = basis_for(_most_unlike_first(variables, domain, groups), domain.weights, people)
    if not basis.width:
        return Balance(basis, X[:, :0], X[:, :0], spent=0)
    shares = domain.weights / domain.total.sum()
    outcome = (
        0 * shares if y is None else (y - shares @ y) / (np.ptp(y) or 1 if y.dtype != bool else 1)
    )

    def columns_at(rows: slice) -> np.ndarray:
        """The formula's columns, the basis and the outcome, as (columns, rows)."""
        columns = np.empty((width + basis.width + 1, len(shares[rows])), np.float32)
        columns[:width], columns[-1] = X[rows].T, outcome[rows]
        basis.fill(columns[width:-1], rows)
        return columns

    def moments(rows: slice) -> np.ndarray:
        design = DesignMatrix(domain.group[rows], domain.groups, columns_at(rows).T)
        return design.gram(shares[rows].astype(np.float32))

    cells, gram = domain.groups, summed_over_chunks(moments, len(shares), ROWS_AT_ONCE)
    sizes, totals, products = (
        gram.diagonal()[:cells].clip(1e-300),
        gram[:cells, cells:],
        gram[cells:, cells:],
    )
    section_sizes = sizes.reshape(-1, groups).sum(1)
    section_means = totals.reshape(-1, groups, len(products)).sum(1) / section_sizes[:, None]

    # Directions in the basis that are uncorrelated, with each other and with the formula's columns
    covariance = products - (section_means.T * section_sizes) @ section_means
    scales, every = np.sqrt(products.diagonal()).clip(1e-6), np.eye(len(products))
    of_formula = _whitened(every[:, :width] / scales[:width], covariance)
    of_basis = every[:, width:-1] / scales[width:-1]
    directions = _whitened(
        of_basis - of_formula @ (of_formula.T @ covariance @ of_basis), covariance
    )

    # The cells' fitted indicators span the directions in which their means differ.
    apart = np.sqrt(sizes)[:, None] * (totals / sizes[:, None] - section_means.repeat(groups, 0))
    _, strengths, turns = np.linalg.svd(apart @ directions, full_matrices=False)
    most = int(np.clip(people // PEOPLE_PER_COLUMN, 1, MOST_COLUMNS))
    turns = turns[strengths > NEGLIGIBLE][: min(most, cells - len(section_sizes))]
    count, spent = len(turns), 0
    if y is not None and directions.shape[1] > count:
        both = np.hstack([of_formula, directions])
        within = both.T @ (covariance - apart.T @ apart)
        slopes, *_ = np.linalg.lstsq(within @ both, within[:, -1], rcond=NEGLIGIBLE)
        trend = slopes[of_formula.shape[1] :]
        trend -= turns @ trend @ turns
        if length := np.linalg.norm(trend):
            turns, spent = np.vstack([turns, trend / length]), directions.shape[1] - count - 1

    mixing = (directions @ turns.T).astype(np.float32)
    added = np.vstack(
        list(in_row_chunks(lambda rows: columns_at(rows).T @ mixing, len(X), ROWS_AT_ONCE))
    )
    added = added - (section_means @ mixing)[domain.group // groups]
    return Balance(basis, added[:, :count], added[:, count:], spent)


def _whitened(directions: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Combinations of the columns of `directions` that are uncorrelated, and of variance 1."""
    variances, turns = np.linalg.eigh(directions.T @ covariance @ directions)
    return directions @ (
        turns[:, variances > NEGLIGIBLE] / variances[variances > NEGLIGIBLE] ** 0.5
    )


def _most_unlike_first(variables: Variables, domain: Domain, groups: int) -> Variables:
    """If the basis cannot hold everything, it should hold what the groups differ in."""
    rows = sample_of(domain.weights)
    group, weights = domain.group[rows] % groups, domain.weights[rows]

    def association(name: str) -> float:
        """Pearson's phi squared, for each degree of freedom that the variable has."""
        band = bands(variables[name][rows], 4)
        table = np.bincount(band * groups + group, weights, (band.max() + 1) * groups)
        table = table.reshape(-1, groups)
        expected = np.outer(table.sum(1), table.sum(0)).clip(1e-300)
        return ((table**2 / expected).sum() - 1) / max(len(table) - 1, 1)

    return {name: variables[name] for name in sorted(variables, key=association, reverse=True)}


def bands(values: np.ndarray | pd.Categorical, count: int) -> np.ndarray:
    """Each row's level or, for a quantity, its place among about equal parts of the rows."""
    if isinstance(values, pd.Categorical):
        return values.codes.astype(int) + (values.codes < 0).any()
    ordered = np.sort(values)
    cuts = np.unique(ordered[np.arange(1, count) * len(ordered) // count])
    return np.searchsorted(cuts, values, side="right" if cuts[0] > ordered[0] else "left")
