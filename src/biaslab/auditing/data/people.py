"""The people in an audit: who is analysed, in which group, with which labels, and who was lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .amounts import Amount
from .covariates import Design
from .decisions import Decisions
from .labels import LabelColumn
from .missing import Loss
from .selection import Selection
from .sparseness import Sparseness
from .survey import Survey

REFERENCE = 0  # the reference group's place in `People.levels`


class Controls(NamedTuple):
    """A set of covariates. `sections` are those of its columns that enter as levels.

    `columns_by_term` names the table's columns that each term is made of.
    """

    design: Design
    sparseness: Sparseness
    sections: dict[str, pd.Categorical]
    columns_by_term: dict[str, list[str]]
    warnings: list[str]


class Score(NamedTuple):
    title: str
    values: np.ndarray


class Sections(NamedTuple):
    """The levels of `by`, which `section` indexes."""

    title: str
    levels: list[str]
    section: np.ndarray


@dataclass(frozen=True)
class People:
    """The analysed rows. `group` indexes `levels`, whose first is the reference.

    `selection` holds the columns that decided which rows were `checked`. `decisions` also count
    those whose group is unknown. `warnings` are about the table itself. A numeric outcome has an
    `amount`, and pooled groups have their `levels_by_group`.
    """

    levels: list[str]
    grouping: list[str]
    group: np.ndarray
    survey: Survey
    controls: Controls
    alternatives: dict[str, Controls]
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

    @property
    def sparseness(self) -> Sparseness:
        return self.controls.sparseness

    def count(self, among: np.ndarray | bool = True) -> np.ndarray:
        """The number of people in each group, or of those among some rows."""
        return np.bincount(self.group, self.counts * among, len(self.levels))
