"""The columns that decided which rows were verified: those named, and those that seem to have."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from biaslab._core.errors import InputError
from biaslab.io.tables.column import Column

from .comparisons import Unreadable, numbers_of

FEW_STRATA, MOST_STRATA = 5, 50
BANDS = 6
BEYOND_CHANCE = 1e-5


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
        if column.is_numeric and not column.words.any() and column.missing.mean() <= 0.05:
            edges = np.unique(np.nanquantile(column.values, np.arange(1, BANDS) / BANDS))
            if depends_on(
                np.searchsorted(edges, column.values), checked, strata, np.ones(len(checked))
            ):
                yield column.name
