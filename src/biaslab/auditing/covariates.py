"""From a formula to a standardised design matrix that can tell the groups' effects apart."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory
from biaslab.io.tables.cells import Column

from .expressions import BACKTICKS, Expression, frame_for
from .scaling import regressors
from .separation import separating_terms

PATSY_QUOTED = re.compile(r"""\bQ\((["'])(.*?)\1\)""")
MOST_LEVELS = 200
MOST_COLUMNS = 500
REDUNDANT = 1e-9  # the share of a column's variance that earlier columns leave unexplained
FEWEST_TO_SEPARATE = 10  # a smaller group can lie apart from the rest by chance


class Design(NamedTuple):
    """`X` holds the formula's columns, standardised, and `terms` gives each one's term.

    The model is fitted to `regressors`, whose coefficients times `to_units` are the columns' own.
    """

    X: np.ndarray
    names: np.ndarray
    terms: np.ndarray
    regressors: np.ndarray
    to_units: np.ndarray
    warnings: list[str]


class Covariates:
    """A parsed formula. The intercept is always there."""

    def __init__(self, text: str | None) -> None:
        try:
            parsed = Formula(PATSY_QUOTED.sub(r"`\2`", text or "1"))
        except (FormulaicError, SyntaxError) as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise InputError(
                f"Cannot read the covariates {text!r}: {reason}. {BACKTICKS}"
            ) from None
        if not isinstance(parsed, SimpleFormula):
            raise InputError(f"Give the covariates alone, without ~ or |, instead of {text!r}.")
        self.terms = [term for term in parsed if term.degree]
        self.factors = {
            factor.expr: Expression(f"`{factor.expr}`" if kind == "lookup" else factor.expr)
            for term in self.terms
            for factor in term.factors
            if (kind := factor.eval_method.value) != "literal"
        }

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.factors.values() for name in own.columns))

    def design(
        self, columns: Mapping[str, Column], rows: np.ndarray, weights: np.ndarray
    ) -> Design:
        X, names, terms = np.empty((len(weights), 0)), np.array([], str), np.array([], str)
        if self.terms:
            X, names, terms = self._matrix(frame_for(self.factors.values(), columns, rows))
        if not (finite := np.isfinite(X)).all():
            row, at = np.argwhere(~finite)[0]
            number = next(iter(columns.values())).row_numbers[np.flatnonzero(rows)[row]]
            raise InputError(f"The covariate {names[at].item()!r} is {X[row, at]} in row {number}.")

        low, high = X.min(0), X.max(0)
        two_valued = ((low == X) | (high == X)).all(0)
        X -= weights @ X / weights.sum()
        X /= (span := np.where(high > low, high - low, 1))  # first, so that squares cannot overflow
        spread = np.sqrt(np.einsum("i,ij,ij->j", weights, X, X) / weights.sum())
        # By its sd, a rare level's indicator would get an enormous prior, so it keeps its range.
        spread = np.where(two_valued, 1, spread)
        X /= spread

        constant = high - low <= 1e-12 * np.maximum(abs(low), abs(high))
        kept = ~constant
        kept[kept] = _independent(X.T[kept] @ X[:, kept] if constant.any() else X.T @ X)
        absent = [str(term) for term in self.terms if str(term) not in terms]
        warnings = [
            f"Left out as {reason}: {listing(dropped)}."
            for reason, dropped in (
                ("constant", [*names[constant], *absent]),
                ("duplicates of other covariates", list(names[~kept & ~constant])),
            )
            if dropped
        ]
        X = X if kept.all() else X[:, kept]
        scaled, mixing = regressors(X, weights, np.flatnonzero(~two_valued[kept]))
        to_units = mixing.T / (span * spread)[kept]
        return Design(X, names[kept], terms[kept], scaled, to_units, warnings)

    def _matrix(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        for name in frame.select_dtypes(np.float32):
            frame[name] = frame[name].astype(float)
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
        widths = {text: _width(factor, frame) for text, factor in self.factors.items()}
        width = sum(math.prod(widths.get(f.expr, 1) for f in term.factors) for term in self.terms)
        if width > MOST_COLUMNS:
            raise InputError(f"The covariates make {width:,} columns; the limit is {MOST_COLUMNS}.")
        what = f"An audit of {len(frame):,} rows and {width} covariate columns"
        require_memory(48 * len(frame) * width, what, "Use a sample of the rows.")
        try:
            with np.errstate(all="ignore"):
                formula = SimpleFormula([*Formula("1"), *self.terms])
                matrix = formula.get_model_matrix(
                    frame, context={}, output="numpy", na_action="ignore"
                )
            X = np.array(np.asarray(matrix)[:, 1:], float, order="C")
        except Exception as error:
            raise InputError(f"Cannot compute the covariates: {error}") from None
        structure = matrix.model_spec.structure[1:]
        names = np.array([name for part in structure for name in part.columns], str)
        return X, names, np.array([str(part.term) for part in structure for _ in part.columns], str)


def _width(factor: Expression, frame: pd.DataFrame) -> int:
    """How many columns a factor makes."""
    names = factor.categorical
    if factor.bare and frame[factor.bare].dtype == "category":
        names = [factor.bare]
    levels = frame[names[0]].nunique() if names else 1
    if levels > min(MOST_LEVELS, max(20, len(frame) // 2)):
        raise InputError(
            f"The covariate {names[0]!r} has {levels:,} levels in {len(frame):,} rows, like an "
            f"identifier. The limit is {MOST_LEVELS} levels, or half the rows; leave it out or "
            "merge its levels."
        )
    return max(levels - 1, 1)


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
    members = (group[:, None] == np.arange(1, len(levels))).astype(float)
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


def require_uncertain_outcome(design: Design, outcome: np.ndarray) -> None:
    if culprits := separating_terms(design.X, design.terms, outcome):
        raise InputError(
            f"The covariates {listing(culprits)} separate the outcome completely, which leaves "
            "nothing for the group to explain. The outcome may be computed from them; leave "
            "them out."
        )


def separated_levels(design: Design, outcome: np.ndarray) -> Iterator[str]:
    """Levels in which everyone has the same outcome."""
    upper = design.X.max(0) == design.X
    indicator = (upper | (design.X.min(0) == design.X)).all(0)
    for term in dict.fromkeys(design.terms[indicator].tolist()):
        own = np.flatnonzero(indicator & (design.terms == term))
        levels = {str(design.names[at]): upper[:, at] for at in own}
        levels[f"the first level of {term}"] = ~upper[:, own].any(1)
        for name, rows in levels.items():
            if rows.any() and outcome[rows].all() == outcome[rows].any():
                yield name
