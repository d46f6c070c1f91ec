"""A formula's columns, computed on the rows that have every covariate."""

from typing import NamedTuple

import numpy as np

from .covariates import (
    Design,
    build_design,
    require_overlap,
    require_uncertain_outcome,
    require_unexplained_variation,
)
from .formula import Covariates
from .people import Controls
from .sparseness import Sparseness
from .subtable import Subtable


class CompleteRows(NamedTuple):
    """The rows that have every covariate, on which a formula is computed.

    `origin` gives each one's row in `subtable`, since a row of trials splits into two. `place`
    gives each of the people a complete row, which for an incomplete one is a placeholder.
    """

    subtable: Subtable
    origin: np.ndarray | slice
    place: np.ndarray | slice
    outcome: np.ndarray
    counts: np.ndarray
    levels: list[str]
    group: np.ndarray

    @classmethod
    def of(
        cls,
        analysed: Subtable,
        complete: np.ndarray,
        origin: np.ndarray | slice,
        outcome: np.ndarray,
        counts: np.ndarray,
        levels: list[str],
        group: np.ndarray,
    ) -> "CompleteRows":
        rows = complete[origin]
        place = slice(None) if rows.all() else (rows.cumsum() - 1).clip(0)
        if not isinstance(origin, slice):
            origin = (complete.cumsum() - 1)[origin][rows]
        values, counts = outcome[rows], counts[rows]
        return cls(analysed.take(complete), origin, place, values, counts, levels, group[rows])

    def controls(self, formula: Covariates) -> Controls:
        subtable, origin, place = self.subtable, self.origin, self.place
        matrix = formula.matrix(subtable.columns, subtable.counts, subtable.frequencies)
        of_people = matrix._replace(X=matrix.X[origin], row_numbers=matrix.row_numbers[origin])
        design = build_design(of_people, self.counts)
        sparseness = _require_estimable(design, self.levels, self.group, self.outcome, self.counts)
        return Controls(
            design._replace(X=design.X[place], regressors=design.regressors[place]),
            sparseness,
            {name: values[origin][place] for name, values in matrix.variables.items()},
            formula.columns_by_term,
            matrix.warnings,
        )


def _require_estimable(
    design: Design, levels: list[str], group: np.ndarray, outcome: np.ndarray, counts: np.ndarray
) -> Sparseness:
    require_overlap(design, group, levels, counts)
    if outcome.dtype != bool:  # few people a column do not bias a linear model's slopes
        require_unexplained_variation(design, outcome)
        return Sparseness(0, counts.sum(), "", [])
    sparseness = Sparseness.of(design, outcome, counts)
    sparseness.require_enough()
    require_uncertain_outcome(design, outcome)
    return sparseness
