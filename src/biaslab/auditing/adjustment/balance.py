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
FEWEST_IN_A_SECTION, MOST_IN_SECTIONS = 20, 128  # people, beyond two for each slope; and columns


class Balance(NamedTuple):
    """What a basis adds to the formula. Each column has a standard deviation of 1.

    Attributes:
        basis: The functions that are allowed for.
        columns: The balancing columns, as (rows, columns). They never see the outcome.
        trend: What the basis adds to them in predicting an outcome, as one column or none.
        spent: The number of parameters that the trend took from that outcome.
        is_cut_short: Whether there was no room for all the balancing columns.
    """

    basis: Basis
    columns: np.ndarray
    trend: np.ndarray
    spent: int
    is_cut_short: bool = False


class _Moments(NamedTuple):
    """Of the formula's columns, the basis and the outcome, with the people's shares as weights.

    Attributes:
        section_means: As (sections, columns).
        covariance: Within the sections.
        apart: Each cell's mean less its section's, times the root of its share: (cells, columns).
        sizes: Each column's root mean square.
    """

    section_means: np.ndarray
    covariance: np.ndarray
    apart: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, gram: np.ndarray, cells: int, groups: int) -> "_Moments":
        """From the sums of products of the cells' indicators and then the columns."""
        shares = gram.diagonal()[:cells, None].clip(1e-300)
        totals, products = gram[:cells, cells:], gram[cells:, cells:]
        section_shares = shares.reshape(-1, groups, 1).sum(1)
        means = totals.reshape(-1, groups, len(products)).sum(1) / section_shares
        return cls(
            section_means=means,
            covariance=products - (means * section_shares).T @ means,
            apart=np.sqrt(shares) * (totals / shares - means.repeat(groups, 0)),
            sizes=np.sqrt(products.diagonal()).clip(1e-6),
        )


def balance(
    domain: Domain, groups: int, X: np.ndarray, variables: Variables, y: np.ndarray | None
) -> Balance:
    """The domain's groups are cells, of which each section has `groups`."""
    people, width = domain.size.sum(), X.shape[1]
    basis = basis_for(_most_unlike_first(variables, domain, groups), domain.weights, people)
    if not basis.width:
        return Balance(basis, X[:, :0], X[:, :0], spent=0)
    shares = domain.weights / domain.total.sum()
    outcome = np.zeros(len(X)) if y is None else (y - shares @ y) / (y.std() or 1)

    def columns_at(rows: slice) -> np.ndarray:
        lines = np.empty((width + basis.width + 1, len(shares[rows])), np.float32)
        lines[:width], lines[-1] = X[rows].T, outcome[rows]
        basis.fill(lines[width:-1], rows)
        return lines.T

    def gram_of(rows: slice) -> np.ndarray:
        design = DesignMatrix(domain.group[rows], domain.groups, columns_at(rows))
        return design.gram(shares[rows].astype(np.float32))

    moments = _Moments.of(summed_over_chunks(gram_of, len(X), ROWS_AT_ONCE), domain.groups, groups)
    of_formula, of_basis = _uncorrelated(moments, width)
    turns = _where_cells_differ(moments, of_basis)
    most = int(np.clip(people // PEOPLE_PER_COLUMN, 1, MOST_COLUMNS))
    turns, is_cut_short = turns[:most], len(turns) > most
    count, spent = len(turns), 0
    if y is not None and of_basis.shape[1] > count:
        trend = _slopes_within_cells(moments, np.hstack([of_basis, of_formula]))[: turns.shape[1]]
        trend -= turns @ trend @ turns
        if length := np.linalg.norm(trend):
            turns, spent = np.vstack([turns, trend / length]), len(trend) - count - 1

    mixing = (of_basis @ turns.T).astype(np.float32)
    chunks = in_row_chunks(lambda rows: columns_at(rows) @ mixing, len(X), ROWS_AT_ONCE)
    added = np.vstack(list(chunks)) - (moments.section_means @ mixing)[domain.group // groups]
    return Balance(basis, added[:, :count], added[:, count:], spent, is_cut_short)


def within_each_section(domain: Domain, groups: int, X: np.ndarray) -> np.ndarray:
    """Balancing columns that give each section the gaps of a regression of its own on X.

    A section that is too small to bear that gets none, and so keeps the shared slopes.
    """
    sections, columns = domain.groups // groups, []
    for section in range(sections):
        rows = np.flatnonzero(domain.among & (domain.group // groups == section))
        weights, cells = domain.weights[rows], slice(section * groups, (section + 1) * groups)
        design = DesignMatrix(domain.group[rows] % groups, groups, X[rows])
        moments = _Moments.of(design.gram(weights / weights.sum()), groups, groups)
        directions = _whitened(np.diag(1 / moments.sizes), moments.covariance)
        if domain.size[cells].sum() < FEWEST_IN_A_SECTION + 2 * directions.shape[1]:
            continue
        turns = _where_cells_differ(moments, directions)[: max(MOST_IN_SECTIONS // sections, 1)]
        for own in turns @ directions.T @ (design.X - moments.section_means).T:
            columns.append(np.bincount(rows, own, len(X)))
    return np.reshape(columns, (-1, len(X))).T


def _where_cells_differ(moments: _Moments, directions: np.ndarray) -> np.ndarray:
    """The combinations of the directions that span the cells' fitted indicators, largest first."""
    _, strengths, turns = np.linalg.svd(moments.apart @ directions, full_matrices=False)
    return turns[strengths > NEGLIGIBLE][: len(moments.apart) - len(moments.section_means)]


def _uncorrelated(moments: _Moments, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Directions that span the formula, and what the basis adds to it: (columns, directions)."""
    unit, covariance = np.diag(1 / moments.sizes), moments.covariance
    of_formula, of_basis = _whitened(unit[:, :width], covariance), unit[:, width:-1]
    unexplained = of_basis - of_formula @ (of_formula.T @ covariance @ of_basis)
    return of_formula, _whitened(unexplained, covariance)


def _slopes_within_cells(moments: _Moments, directions: np.ndarray) -> np.ndarray:
    """The outcome's, by least squares with a level for each cell."""
    within = directions.T @ (moments.covariance - moments.apart.T @ moments.apart)
    return np.linalg.lstsq(within @ directions, within[:, -1], rcond=NEGLIGIBLE)[0]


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
