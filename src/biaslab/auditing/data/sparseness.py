"""Covariates with too few people for each column, which inflate every coefficient."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError

from .covariates import Design

FEWEST_EACH = 3.5
# (at least this many columns, with fewer than this many people each)
REFUSED = ((5, FEWEST_EACH), (15, 8))
WARNED = (15, 25)


class Level(NamedTuple):
    name: str
    term: str
    rows: np.ndarray


def separated_levels(design: Design, outcome: np.ndarray) -> Iterator[Level]:
    """Levels in which everyone has the same outcome."""
    for term in dict.fromkeys(design.terms[design.two_valued].tolist()):
        columns = np.flatnonzero(design.two_valued & (design.terms == term))
        # A centred column of two values is positive at its upper one.
        levels = {str(design.names[column]): design.X[:, column] > 0 for column in columns}
        levels[f"the first level of {term}"] = ~np.any(list(levels.values()), axis=0)
        for name, rows in levels.items():
            if rows.any() and np.count_nonzero(outcome & rows) in (0, np.count_nonzero(rows)):
                yield Level(name, term, rows)


class Sparseness(NamedTuple):
    """The columns and people that inform the fit, which those of `separated` levels do not."""

    columns: int
    people: float
    widest_term: str
    separated: list[str]

    @classmethod
    def of(cls, design: Design, outcome: np.ndarray, counts: np.ndarray) -> "Sparseness":
        informative, separated = np.ones(len(counts), bool), []
        terms, widths = np.unique(design.terms, return_counts=True)
        # Where nearly all levels are tiny, so many separate that the rest would look like plenty.
        is_crowded = counts.sum() < FEWEST_EACH * len(design.names)
        for level in () if is_crowded else separated_levels(design, outcome):
            informative &= ~level.rows
            widths[terms == level.term] -= 1
            separated.append(level.name)
        widest = str(terms[widths.argmax()]) if len(terms) else ""
        return cls(int(widths.clip(0).sum()), counts @ informative, widest, separated)

    @property
    def share(self) -> float:
        """Columns for each person. Coefficients are inflated by up to twice this share."""
        return min(self.columns / max(self.people, 1), 0.5)

    def _is_beyond(self, columns: int, people_each: float) -> bool:
        return self.columns >= columns and self.people < people_each * self.columns

    def _described(self) -> str:
        return (
            f"The covariates leave only {self.people / self.columns:.3g} people for each of "
            f"{self.columns} columns"
        )

    def require_enough(self) -> None:
        if any(self._is_beyond(*limit) for limit in REFUSED):
            raise InputError(
                f"{self._described()}, which would inflate every effect. Leave out "
                f"{self.widest_term!r}, or merge its levels into a few large ones. Matched pairs "
                "or sets need no term, since each holds the groups equally. Name them in "
                "--clusters."
            )

    def warnings(self) -> Iterator[str]:
        if self._is_beyond(*WARNED):
            inflation = 2 * self.share
            yield (
                f"{self._described()}, which inflates gamma by roughly {inflation:.0%}. "
                f"Merging levels of {self.widest_term!r} would lessen that."
            )
