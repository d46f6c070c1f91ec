"""A standardised design matrix that can tell the groups' effects apart."""

import contextlib
import itertools
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab._core.threads import in_threads
from biaslab.inference import DesignMatrix, summed_over_chunks

from .formula import Matrix
from .scaling import densest_quarter, regressors
from .separation import separating_terms

REDUNDANT = 1e-9  # the share of a column's variance that earlier columns leave unexplained
FARTHEST_OUT = 1e9  # times the span of the densest quarter, past which rounding takes over
WALL = 300  # times the usual spread
FEWEST_TO_SEPARATE = 10  # a smaller group can lie apart from the rest by chance


class Design(NamedTuple):
    """The covariates as columns of numbers.

    Attributes:
        X: The formula's columns, standardised.
        names: Each column's name.
        terms: The term of the formula that each column belongs to.
        two_valued: Whether each column holds only two values.
        gram: The centred sums of squares and products of `X`.
        regressors: The rescaled columns that the model is fitted to.
        to_standardised: The matrix that turns coefficients of `regressors` into those of `X`.
        spreads: What each column was divided by to standardise it.
        far_out: Names the most extreme value, if it is extreme enough to hinder sampling.
        warnings: Sentences about the columns that were left out.
    """

    X: np.ndarray
    names: np.ndarray
    terms: np.ndarray
    two_valued: np.ndarray
    gram: np.ndarray
    regressors: np.ndarray
    to_standardised: np.ndarray
    spreads: np.ndarray
    far_out: str | None
    warnings: list[str]


def build_design(matrix: Matrix, weights: np.ndarray) -> Design:
    X, names, terms = matrix.X, matrix.names, matrix.terms
    shares = weights / weights.sum()
    scales = list(
        in_threads(lambda column: _standardise(matrix, column, shares), range(len(names)))
    )
    constant = np.array([scale.is_constant for scale in scales], bool)
    kept, gram = ~constant, _centred_gram(X)
    kept[kept] = _independent(gram[np.ix_(kept, kept)])
    warnings = [
        f"Left out as {reason}: {listing(dropped)}."
        for reason, dropped in (
            ("constant", [*names[constant], *matrix.absent_terms]),
            ("duplicates of other covariates", list(names[~kept & ~constant])),
        )
        if dropped
    ]
    if not kept.all():
        X, scales = X[:, kept], list(itertools.compress(scales, kept))
    quarters = {column: s.quarter for column, s in enumerate(scales) if s.quarter is not None}
    scaled, mixing = regressors(X, weights, quarters)
    farthest = max((scale.farthest for scale in scales), default=0)
    far_out = None
    if (farthest if scaled is X else max(scaled.max(), -scaled.min())) > WALL:
        row, column = divmod(int(abs(scaled).argmax()), scaled.shape[1])
        far_out = f"{names[kept][column].item()!r} in row {matrix.row_numbers[row]}"
    return Design(
        X=X,
        names=names[kept],
        terms=terms[kept],
        two_valued=np.array([scale.quarter is None for scale in scales], bool),
        gram=gram[np.ix_(kept, kept)],
        regressors=scaled,
        to_standardised=mixing.T,
        spreads=np.array([scale.spread for scale in scales]),
        far_out=far_out,
        warnings=warnings,
    )


class _Scale(NamedTuple):
    """What a column was divided by, and then its `farthest` value and its densest `quarter`.

    A column of two values has no such quarter.
    """

    spread: float
    farthest: float = 1.0
    quarter: np.ndarray | None = None
    is_constant: bool = False


def _standardise(matrix: Matrix, index: int, shares: np.ndarray) -> _Scale:
    """Standardise one column in place."""
    column = matrix.X[:, index]
    low, high = column.min(), column.max()
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        column[:] = 0
        return _Scale(1.0, is_constant=True)
    quarter = None
    if not all(((part == low) | (part == high)).all() for part in (column[:100], column)):
        quarter = np.array(densest_quarter(column))
        if max(high - quarter[0], quarter[0] - low) > FARTHEST_OUT * np.ptp(quarter):
            raise _out_of_reach(matrix, index, *quarter)
    column -= (mean := shares.dot(column))
    column /= high - low  # first, so that squares cannot overflow
    if quarter is None:  # by its sd, a rare level's indicator would get an enormous prior
        return _Scale(high - low)
    column /= (sd := np.sqrt(np.einsum("i,i,i", shares, column, column)))
    spread = (high - low) * sd
    return _Scale(spread, max(high - mean, mean - low) / spread, (quarter - mean) / spread)


def _out_of_reach(matrix: Matrix, index: int, low: float, high: float) -> InputError:
    column = matrix.X[:, index]
    row = abs(column - low).argmax()
    return InputError(
        f"The covariate {matrix.names[index].item()!r} is {column[row]:.15g} in row "
        f"{matrix.row_numbers[row]}, too far from its usual values, such as {low:g} and "
        f"{high:g}, for one slope to serve both. If that is a code, list it with --missing. If "
        "the column has so long a tail, use its logarithm."
    )


def _centred_gram(X: np.ndarray) -> np.ndarray:
    """The centred sums of squares and products, accurate if the means are not far from 0."""

    def of_chunk(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        chunk = np.asfortranarray(X[rows])
        return chunk.T.dot(chunk), chunk.sum(0)

    gram, totals = summed_over_chunks(of_chunk, len(X))
    return gram - np.outer(totals, totals) / len(X)


def _independent(gram: np.ndarray) -> np.ndarray:
    """Which columns are no linear combination of those before them."""
    with contextlib.suppress(np.linalg.LinAlgError):
        if (kept := np.linalg.cholesky(gram).diagonal() ** 2 > REDUNDANT * gram.diagonal()).all():
            return kept
    residual, kept = gram.copy(), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if residual[j, j] > REDUNDANT * gram[j, j]:
            kept[j] = True
            residual[j:, j:] -= np.outer(residual[j:, j], residual[j, j:]) / residual[j, j]
    return kept


def require_overlap(
    design: Design, group: np.ndarray, levels: list[str], weights: np.ndarray
) -> None:
    """Refuse covariates that determine the group, as nobody would be left to compare with."""
    if not len(design.names):
        return
    people, rows, width = np.bincount(group, weights), np.bincount(group), len(design.names)
    members = DesignMatrix(group, len(levels), design.X)

    def group_totals(rows: slice) -> np.ndarray:
        chunk = members.take(rows)
        return chunk.indicators().dot(chunk.X)

    totals = summed_over_chunks(group_totals, len(group))
    across = (totals - np.outer(rows, totals.sum(0)) / len(group))[1:]
    among = (np.diag(rows) - np.outer(rows, rows) / len(group))[1:, 1:]
    gram = np.block([[design.gram, across.T], [across, among]])
    culprits: list[str] = []
    if not (free := _independent(gram)).all():
        dependent = int(free.argmin())
        coefficients = np.linalg.solve(gram[:dependent, :dependent], gram[:dependent, dependent])[
            :width
        ]
        culprits = list(dict.fromkeys(design.terms[abs(coefficients) > 1e-6].tolist()))
    for index in range(len(levels) == 2, len(levels)):
        smaller = min(people[index], people.sum() - people[index])
        if not culprits and smaller >= FEWEST_TO_SEPARATE:
            terms = separating_terms(design.X, design.terms, group == index)
            culprits = terms if smaller > 2 * np.isin(design.terms, terms).sum() else []
    if culprits:
        raise InputError(
            f"The covariates {listing(culprits)} determine the group, so no comparable people "
            "are left to show its effect. Leave them out."
        )


def require_unexplained_variation(design: Design, outcome: np.ndarray) -> None:
    centred = outcome - outcome.mean()
    across = (centred @ design.X)[None]
    if not _independent(np.block([[design.gram, across.T], [across, centred @ centred]]))[-1]:
        raise InputError(
            "The covariates give the outcome exactly, which leaves nothing for the group to "
            "explain. The outcome may be computed from them; leave those out."
        )


def require_uncertain_outcome(design: Design, outcome: np.ndarray) -> None:
    if culprits := separating_terms(design.X, design.terms, outcome):
        raise InputError(
            f"The covariates {listing(culprits)} separate the outcome completely, which leaves "
            "nothing for the group to explain. The outcome may be computed from them; leave "
            "them out."
        )
