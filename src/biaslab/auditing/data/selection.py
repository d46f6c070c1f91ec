"""The columns that decided which rows were verified: those named, and those that seem to have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from biaslab._core.errors import InputError, listing
from biaslab.io.tables.column import Column

from .comparisons import Unreadable, numbers_of
from .factors import Variable, Variables
from .question import Question
from .subtable import Subtable, columns_besides

FEW_STRATA, MOST_STRATA, MOST_CELLS = 5, 50, 200
BANDS = 6
BEYOND_CHANCE = 1e-5
FEWEST_FOR_BANDS = 30  # verified rows of one stratum


class Verifying(NamedTuple):
    """Which rows were verified. That may depend on the strata and on the covariates `X`."""

    checked: np.ndarray
    strata: np.ndarray
    X: np.ndarray

    def depends_on(self, bands: np.ndarray, counts: np.ndarray) -> bool:
        """Whether being verified depends on a row's band, beyond what may decide it."""
        return _depends_on(bands, self.checked, self.strata, counts) and _depends_on(
            bands, self.checked, self._alike(counts), counts
        )

    def _alike(self, counts: np.ndarray) -> np.ndarray:
        """The strata, each split into bands by the chance of being verified given `X`."""
        bands = np.zeros(len(self.strata), int)
        often = np.bincount(self.strata, counts * self.checked) >= FEWEST_FOR_BANDS
        for stratum in np.flatnonzero(often) if self.X.size else ():
            rows = self.strata == stratum
            X = self.X[rows].clip(-4, 4)
            X = np.column_stack([np.ones(len(X)), X, X**2])
            gram = (X.T * counts[rows]) @ X + np.eye(X.shape[1])
            chance = X @ np.linalg.solve(gram, (counts * self.checked)[rows] @ X)
            bands[rows] = _bands(chance)
        return self.strata * BANDS + bands


class Selection(NamedTuple):
    """What is known of how rows were chosen for verifying.

    Attributes:
        named: The columns of `verified_by`, but for the true label.
        by_truth: Whether the true label itself decided the choice.
    """

    named: Variables
    by_truth: bool = False


def selection_of(question: Question, subtable: Subtable, groups: int) -> Selection:
    truth = subtable.columns[str(question.verified)].name
    names = [name for name in question.verified_by if name != truth]
    named = {name: quantity_or_levels(subtable.columns[name]) for name in names}
    for name, values in named.items():
        levels = len(values.categories) if isinstance(values, pd.Categorical) else 0
        if levels > MOST_STRATA:
            raise InputError(
                f"Column {name!r} has {levels:,} levels; the limit for verified_by is "
                f"{MOST_STRATA}. Merge them."
            )
        if levels * groups > MOST_CELLS:
            raise InputError(
                f"The levels of {name!r} and the groups make {levels * groups} cells; the "
                f"limit for verified_by is {MOST_CELLS}. Merge some."
            )
    return Selection(named, truth in question.verified_by)


def unnamed_reasons(question: Question, subtable: Subtable, verifying: Verifying) -> Iterator[str]:
    """A warning, if a column that the audit does not use seems to have decided the choice."""
    if question.verified_by or subtable.is_counted or not question.is_searchable:
        return
    used = [subtable.columns[name].name for name in replace(question, where=None).columns]
    suspects = [
        column.name
        for column in columns_besides(question, used, subtable.row_numbers)
        if (bands := _bands_of(column)) is not None and verifying.depends_on(bands, subtable.counts)
    ]
    if suspects:
        yield (
            f"The verified rows are no random sample: they differ from the rest in "
            f"{listing(suspects, 5)}. If that decided the choice, name it (--verified-by), or the "
            "correction is biased."
        )


def _bands_of(column: Column) -> np.ndarray | None:
    """Each row's band of the column's values, or None if the column is of no use.

    One that is often empty is passed over, since it may have been filled in while verifying.
    """
    if column.missing.mean() > 0.05:
        return None
    if column.is_numeric:
        return None if column.words.any() else _bands(column.values)
    return column.levels.codes + 1 if len(column.levels.categories) <= MOST_STRATA else None


def _bands(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(np.nanquantile(values, np.arange(1, BANDS) / BANDS)), values)


def quantity_or_levels(column: Column) -> Variable:
    """The column as a quantity or, if it has only a few different values, as strata."""
    if column.is_date:
        Unreadable(column, np.isnat(column.clock_times) & ~column.missing, True).refuse()
        return np.where(column.missing, np.nan, column.clock_times.astype(float))
    if column.is_numeric and len(np.unique(numbers_of(column))) > FEW_STRATA:
        return column.values.astype(float)
    return column.levels.remove_unused_categories()


def _depends_on(
    bands: np.ndarray, checked: np.ndarray, strata: np.ndarray, counts: np.ndarray
) -> bool:
    """Whether being verified depends on a row's band, among people of one stratum."""
    people = np.bincount(strata, counts)
    chance = (np.bincount(strata, counts * checked) / np.maximum(people, 1))[strata]
    excess, variance = (
        np.bincount(bands, counts * x) for x in (checked - chance, chance * (1 - chance))
    )
    statistic = (excess**2 / np.maximum(variance, 5)).sum()
    return bool(chdtrc(max(len(excess) - 1, 1), statistic) < BEYOND_CHANCE)
