"""The people in an audit: who is analysed, in which group, with which labels, and who was lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .amounts import Amount
from .covariates import Design
from .decisions import Decisions
from .factors import Variables
from .labels import LabelColumn
from .missing import Loss
from .selection import Selection
from .sparseness import Sparseness
from .survey import Survey

REFERENCE = 0  # the reference group's place in `People.levels`


class Controls(NamedTuple):
    """A set of covariates. A row that lacks one has placeholders, and gets no weight.

    `columns_by_term` names the table's columns that each term is made of.
    """

    design: Design
    sparseness: Sparseness
    variables: Variables
    columns_by_term: dict[str, list[str]]
    warnings: list[str]


class Score(NamedTuple):
    title: str
    values: np.ndarray


class Sections(NamedTuple):
    """The levels of `by`, which `section` indexes. It is -1 for a row that has none."""

    title: str
    levels: list[str]
    section: np.ndarray


class Known(NamedTuple):
    """Which rows have each value. A `complete` one has its outcome and every covariate."""

    outcome: np.ndarray
    prediction: np.ndarray
    score: np.ndarray
    complete: np.ndarray


@dataclass(frozen=True)
class People:
    """The rows that count in some figure. `group` indexes `levels`, whose first is the reference.

    Attributes:
        controls: The audit's own covariates.
        alternatives: The sets of `compare`, by their text.
        raw_covariates: If some rows are incomplete, the covariates' columns as far as they go.
        amount: What a numeric outcome is.
        checked: The rows that have a `verified` label.
        levels_by_group: If groups are pooled, each one's level in each grouping column.
        decisions: Everybody who was decided on, of a known group or not.
        loss: Those who are not complete, or are not among the rows at all.
        warnings: Sentences about the table itself.
    """

    levels: list[str]
    grouping: list[str]
    group: np.ndarray
    survey: Survey
    known: Known
    controls: Controls
    alternatives: dict[str, Controls]
    raw_covariates: Variables
    outcome: LabelColumn
    amount: Amount | None
    prediction: LabelColumn | None
    score: Score | None
    verified: LabelColumn | None
    checked: np.ndarray
    selection: Selection
    by: Sections | None
    levels_by_group: tuple[tuple[int, ...], ...] | None
    decisions: Decisions | None
    row_numbers: np.ndarray
    loss: Loss
    warnings: list[str]

    @property
    def counts(self) -> np.ndarray:
        """How many people each row is."""
        return self.survey.counts

    @property
    def design(self) -> Design:
        return self.controls.design

    def count(self, among: np.ndarray | bool = True) -> np.ndarray:
        """The number of people in each group whose outcome is known, among some rows."""
        return np.bincount(self.group, self.counts * (among & self.known.outcome), len(self.levels))
