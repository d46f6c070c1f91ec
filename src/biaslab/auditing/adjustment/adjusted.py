"""What a regression compares: cells of people, and the columns that it holds alike."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab.auditing.data.people import Controls, People
from biaslab.auditing.data.survey import Survey
from biaslab.auditing.design.domain import Domain
from biaslab.models.regression.group_effects import PooledEffects

from .balance import Balance, balance, within_each_section

CURVES = "curves and products"  # the one name of all that is added to the formula
SECTION = ""  # the variable for the level of `by`, under a name that no covariate can have


class Cells(NamedTuple):
    """The groups in each level of `by`, or in the whole table, which is a single section.

    Attributes:
        section: Each row's section, or -1.
        complete: The complete rows, by cell. The cells count through one section after another.
        sections: For each section, all its rows by group.
        pooled: The terms of each cell's effect, if they are pooled.
    """

    section: np.ndarray
    complete: Domain
    sections: list[Domain]
    pooled: PooledEffects | None

    @classmethod
    def of(cls, people: People, completed: Survey, section: np.ndarray) -> "Cells":
        """`completed` is the design that the complete rows are weighted by."""
        groups, count, survey = len(people.levels), section.max() + 1, people.survey
        if count > 1:
            survey, completed = (each.within(section.clip(0)) for each in (survey, completed))
        cell, among = (
            section.clip(0) * groups + people.group,
            people.known.complete & (section >= 0),
        )
        sections = [Domain(survey, people.group, groups, section == at) for at in range(count)]
        terms = people.levels_by_group
        if terms and count > 1:  # a group's own term is then shared by its sections
            own = [(*each, group) if len(each) > 1 else each for group, each in enumerate(terms)]
            terms = tuple((at, *each) for at in range(count) for each in own)
        complete = Domain(completed, cell, count * groups, among)
        return cls(section, complete, sections, PooledEffects(terms) if terms else None)

    @property
    def groups(self) -> int:
        return self.sections[0].groups

    def complete_in(self, index: int) -> Domain:
        """One section's complete rows, by group."""
        if len(self.sections) == 1:
            return self.complete
        among = self.complete.among & (self.section == index)
        return Domain(self.complete.survey, self.sections[0].group, self.groups, among)


class Adjusted(NamedTuple):
    """`X` holds the formula's regressors, and then any columns that the `balance` adds."""

    cells: Cells
    controls: Controls
    X: np.ndarray
    balance: Balance | None = None

    @classmethod
    def of(
        cls, cells: Cells, controls: Controls, outcome: np.ndarray | None, with_trend: bool = False
    ) -> "Adjusted":
        """The flexible adjustment. `with_trend`, it takes the curves out of the residuals too."""
        X, variables = controls.design.regressors, controls.variables
        if not X.shape[1]:
            return cls(cells, controls, X)
        if len(cells.sections) > 1:  # so that a slope may differ between the sections
            variables = {SECTION: pd.Categorical(cells.section)} | variables
        added = balance(cells.complete, cells.groups, X, variables, outcome)
        crossed = sum(SECTION in pair for pair in added.basis.products)
        if SECTION in variables and (added.is_cut_short or crossed < len(controls.variables)):
            own = within_each_section(cells.complete, cells.groups, X)
            added = added._replace(columns=np.hstack([added.columns, own]))
        if added.columns.size or added.trend.size:
            lines = [X.T, added.columns.T, *[added.trend.T] * with_trend]
            X = np.asfortranarray(np.vstack(lines).T)
        return cls(cells, controls, X, added)

    @property
    def own(self) -> int:
        """How many of the columns are the formula's."""
        return len(self.controls.design.names)

    def coefficients(self, slopes: np.ndarray) -> dict[str, np.ndarray]:
        """Draws for each of the formula's columns in its own units, and for one sd of the rest."""
        design, added = self.controls.design, slopes[..., self.own :]
        own = slopes[..., : self.own] @ design.to_standardised / design.spreads
        by_name = dict(zip(design.names.tolist(), np.moveaxis(own, -1, 0), strict=True))
        if added.size:
            direction = added.mean((0, 1))
            by_name[CURVES] = added @ direction / (np.linalg.norm(direction) or 1)
        return by_name
