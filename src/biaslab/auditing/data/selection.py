"""The columns that decided which rows were verified: those named, and those that seem to have."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Request
from biaslab.io.tables.column import Column

from .comparisons import Unreadable, numbers_of
from .labels import LabelColumn
from .question import Question
from .subtable import Subtable, columns_besides

FEW_STRATA, MOST_STRATA, MOST_CELLS = 5, 50, 200
BANDS = 6
BEYOND_CHANCE = 1e-5
FEWEST_FOR_BANDS = 30  # verified rows of one stratum
Selection: TypeAlias = dict[str, np.ndarray | pd.Categorical]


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


def selection_of(
    question: Question,
    request: Request,
    subtable: Subtable,
    verifying: Verifying,
    prediction: LabelColumn | None,
) -> tuple[Selection, list[str]]:
    """What decided which rows were verified, and a warning if more seems to have.

    A prediction, strata or weights that did are taken into account without being named.
    """
    named = {name: quantity_or_levels(subtable.columns[name]) for name in question.verified_by}
    groups = verifying.strata.max() // 2 + 1
    for name, values in named.items():
        if _cells(values, groups) > MOST_CELLS:
            raise InputError(
                f"The levels of {name!r} and the groups make {_cells(values, groups)} cells; the "
                f"limit for verified_by is {MOST_CELLS}. Merge some."
            )
    if named:
        return named, []
    known: Selection = {prediction.column: pd.Categorical(prediction.values)} if prediction else {}
    weights, strata, _ = question.design
    known |= {strata: subtable.columns[strata].levels.remove_unused_categories()} if strata else {}
    known |= {weights: np.log(subtable.columns[weights].values)} if weights else {}
    can_use = not (
        request.constant_rates or request.false_positive or request.false_negative or request.by
    )
    suspects = []
    for name, values in known.items():
        bands = values.codes.astype(int) if isinstance(values, pd.Categorical) else _bands(values)
        if verifying.depends_on(bands, subtable.counts):
            if can_use and _cells(values, groups) <= MOST_CELLS:
                named[name] = values
            else:
                suspects.append(name)
            _, finer = np.unique(verifying.strata * (bands.max() + 1) + bands, return_inverse=True)
            verifying = verifying._replace(strata=finer)
    if question.is_searchable and not subtable.is_counted:
        used = [subtable.columns[name].name for name in _allowed_for(question)]
        for column in columns_besides(question, used, subtable.row_numbers):
            column_bands = _bands_of(column)
            if column_bands is not None and verifying.depends_on(column_bands, subtable.counts):
                suspects.append(column.name)
    warning = (
        f"The verified rows are no random sample: they differ from the rest in "
        f"{listing(suspects, 5)}. If that decided the choice, name it (--verified-by), or the "
        "correction is biased."
    )
    return named, [warning] if suspects else []


def _allowed_for(question: Question) -> list[str]:
    parts = [
        question.outcome,
        *question.group,
        *filter(None, [question.prediction, question.score]),
    ]
    names = [name for part in parts for name in part.columns] + question.covariates.columns
    return [*names, *question.design.given, str(question.verified)]


def _cells(values: np.ndarray | pd.Categorical, groups: int) -> int:
    return len(values.categories) * groups if isinstance(values, pd.Categorical) else 0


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


def quantity_or_levels(column: Column) -> np.ndarray | pd.Categorical:
    """The column as a quantity or, if it has only a few different values, as strata."""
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
