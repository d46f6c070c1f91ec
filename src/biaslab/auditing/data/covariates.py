"""A standardised design matrix that can tell the groups' effects apart."""

from typing import Any, NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing

from .formula import Matrix
from .groups import indicators
from .scaling import densest_quarter, regressors
from .separation import separating_terms

REDUNDANT = 1e-9  # the share of a column's variance that earlier columns leave unexplained
FARTHEST_OUT = 1e9  # times the span of the densest quarter, past which rounding takes over
WALL = 300  # times the usual spread
FEWEST_TO_SEPARATE = 10  # a smaller group can lie apart from the rest by chance


class Design(NamedTuple):
    """`X` holds the formula's columns, standardised, and `terms` gives each one's term.

    The model is fitted to `regressors`, whose coefficients times `to_standardised` are those of
    `X`, and divided by `spreads` the columns' own.
    `far_out` describes the farthest value, if it is far enough to make a wall in the posterior.
    """

    X: np.ndarray
    names: np.ndarray
    terms: np.ndarray
    regressors: np.ndarray
    to_standardised: np.ndarray
    spreads: np.ndarray
    far_out: str | None
    warnings: list[str]


def build_design(matrix: Matrix, weights: np.ndarray) -> Design:
    X, names, terms = matrix.X, matrix.names, matrix.terms
    low, high = X.min(0), X.max(0)
    two_valued = ((low == X) | (high == X)).all(0)
    quarters = {at: densest_quarter(X[:, at]) for at in np.flatnonzero(~two_valued).tolist()}
    constant = high - low <= 1e-12 * np.maximum(abs(low), abs(high))
    for at in filter(lambda at: not constant[at], quarters):
        _require_within_reach(matrix, at, *quarters[at])
    X -= (mean := weights @ X / weights.sum())
    X /= (span := np.where(high > low, high - low, 1))  # first, so that squares cannot overflow
    spread = np.sqrt(np.einsum("i,ij,ij->j", weights, X, X) / weights.sum())
    # By its sd, a rare level's indicator would get an enormous prior, so it keeps its range.
    spread = np.where(two_valued, 1, spread)
    X /= spread

    kept = ~constant
    kept[kept] = _independent(X.T[kept] @ X[:, kept] if constant.any() else X.T @ X)
    warnings = [
        f"Left out as {reason}: {listing(dropped)}."
        for reason, dropped in (
            ("constant", [*names[constant], *matrix.absent_terms]),
            ("duplicates of other covariates", list(names[~kept & ~constant])),
        )
        if dropped
    ]
    X = X if kept.all() else X[:, kept]
    standardised = {
        place: (quarters[at] - mean[at]) / span[at] / spread[at]
        for place, at in enumerate(np.flatnonzero(kept).tolist())
        if at in quarters
    }
    scaled, mixing = regressors(X, weights, standardised)
    spreads = (span * spread)[kept]
    far_out = None
    if max(scaled.max(initial=0), -scaled.min(initial=0)) > WALL:
        row, at = divmod(int(abs(scaled).argmax()), scaled.shape[1])
        far_out = f"{names[kept][at].item()!r} in row {matrix.row_numbers[row]}"
    return Design(X, names[kept], terms[kept], scaled, mixing.T, spreads, far_out, warnings)


def _require_within_reach(matrix: Matrix, at: int, low: float, high: float) -> None:
    column = matrix.X[:, at]
    row = abs(column - low).argmax()
    if abs(column[row] - low) > FARTHEST_OUT * (high - low):
        raise InputError(
            f"The covariate {matrix.names[at].item()!r} is {column[row]:.15g} in row "
            f"{matrix.row_numbers[row]}, too far from its usual values, such as {low:g} and "
            f"{high:g}, for one slope to serve both. If that is a code, list it with --missing. If "
            "the column has so long a tail, use its logarithm."
        )


def _independent(gram: np.ndarray) -> np.ndarray:
    """Which columns are no linear combination of those before them."""
    residual, kept = gram.copy(), np.zeros(len(gram), bool)
    for at in range(len(gram)):
        if residual[at, at] > REDUNDANT * gram[at, at]:
            kept[at] = True
            residual[at:, at:] -= np.outer(residual[at:, at], residual[at, at:]) / residual[at, at]
    return kept


def require_overlap(
    design: Design, group: np.ndarray, levels: list[str], weights: np.ndarray
) -> None:
    """Refuse covariates that determine the group, as nobody would be left to compare with."""
    if not len(design.names):
        return
    members = indicators(group, levels).astype(float)
    people = np.bincount(group, weights)
    columns = np.column_stack([design.X - design.X.mean(0), members - members.mean(0)])
    gram, width = columns.T @ columns, len(design.names)
    culprits: Any = []
    if not (free := _independent(gram)).all():
        at = int(free.argmin())
        coefficients = np.linalg.solve(gram[:at, :at], gram[:at, at])[:width]
        culprits = dict.fromkeys(design.terms[abs(coefficients) > 1e-6])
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
    columns = np.column_stack([design.X - design.X.mean(0), outcome - outcome.mean()])
    if not _independent(columns.T @ columns)[-1]:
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
