"""The columns that decided which rows were verified: those named, and those that seem to have."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Request
from biaslab.io.tables.column import Column

from .comparisons import Unreadable, numbers_of
from .labels import Label
from .question import Question
from .sheet import Sheet, columns_besides

FEW_STRATA, MOST_STRATA = 5, 50
BANDS = 6
BEYOND_CHANCE = 1e-5
FEWEST_FOR_BANDS = 30  # verified rows of one stratum
Selection: TypeAlias = dict[str, np.ndarray | pd.Categorical]


class Verifying(NamedTuple):
    """Which rows were verified. That may depend on the strata and on the covariates `X`."""

    checked: np.ndarray
    strata: np.ndarray
    X: np.ndarray

    def alike(self, counts: np.ndarray) -> np.ndarray:
        """The strata, each split by how often its people were verified, as the covariates tell."""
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


def selection_of(
    question: Question,
    request: Request,
    sheet: Sheet,
    verifying: Verifying,
    prediction: Label | None,
) -> tuple[Selection, list[str]]:
    """What decided which rows were verified, and a warning if more seems to have."""
    named = {name: quantity_or_levels(sheet.columns[name]) for name in question.verified_by}
    (checked, strata, _), suspects = verifying, []
    if (
        prediction
        and not named
        and depends_on(prediction.values * 1, checked, strata, sheet.counts)
    ):
        if request.constant_rates or request.false_positive or request.false_negative or request.by:
            suspects.append(prediction.column)
        else:
            named[prediction.column] = pd.Categorical(prediction.values)
    if question.is_searchable and not (question.verified_by or sheet.is_counted):
        used = [column.name for column in sheet.columns.values()]
        unused = columns_besides(question, used, sheet.row_numbers)
        strata = 2 * strata + prediction.values if named and prediction else strata
        if found := list(unnamed_selectors(unused, checked, strata)):
            alike = verifying._replace(strata=strata).alike(sheet.counts)
            suspects += unnamed_selectors((c for c in unused if c.name in found), checked, alike)
    warning = (
        f"The verified rows are no random sample: they differ from the rest in "
        f"{listing(suspects, 5)}. If that decided the choice, name it (--verified-by), or the "
        "correction is biased."
    )
    return named, [warning] * bool(suspects)


def _bands(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(np.nanquantile(values, np.arange(1, BANDS) / BANDS)), values)


def quantity_or_levels(column: Column) -> np.ndarray | pd.Categorical:
    """A few different numbers are taken as strata."""
    if column.is_date:
        Unreadable(column, np.isnat(column.clock_times), as_dates=True).refuse()
        return column.clock_times.astype(float)
    if column.is_numeric and len(np.unique(numbers_of(column))) > FEW_STRATA:
        return column.values.astype(float)
    levels = column.levels.remove_unused_categories()
    if len(levels.categories) > MOST_STRATA:
        raise InputError(
            f"Column {column.name!r} has {len(levels.categories):,} levels; the limit for "
            f"verified_by is {MOST_STRATA}. Merge them."
        )
    return levels


def depends_on(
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


def unnamed_selectors(
    unused: Iterable[Column], checked: np.ndarray, strata: np.ndarray
) -> Iterator[str]:
    for column in unused:
        is_usable = column.is_numeric and not column.words.any() and column.missing.mean() <= 0.05
        if is_usable and depends_on(_bands(column.values), checked, strata, np.ones(len(checked))):
            yield column.name
