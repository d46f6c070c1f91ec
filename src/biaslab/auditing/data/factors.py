"""Whether a column enters a formula as levels or as a slope, and what is odd about its values."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError, listing
from biaslab.io.tables.column import Column

from .comparisons import numbers_of
from .expressions import in_code
from .missing import missing_option

# The last word of a name, such as dept_id, ZipCode or "EmployeeID".
CODE_WORDS = ("id", "code", "zip", "zipcode", "postcode", "fips", "tract", "ssn", "key", "uid")
SERIAL_WORDS = ("no", "nr", "num", "number", "ref")
FEWEST_SERIAL_NUMBERS = 30

Variable: TypeAlias = np.ndarray | pd.Categorical  # a quantity or a level, for each row
Variables: TypeAlias = dict[str, Variable]


class Levels(NamedTuple):
    """A factor's levels, and formulaic's way of coding them if the user chose one."""

    values: pd.Categorical
    contrasts: Any = None


def categorical(
    column: Column, contrasts: Any = None, levels: Sequence[Any] | None = None
) -> Levels:
    """C() in a formula. Unlike formulaic's, it never adds an unlisted level to the first."""
    if levels is not None:
        names = [column.level(level) for level in levels]
        column.require(column.among(names), "it is not among the levels that C() was given")
        values = column.levels.set_categories(names).rename_categories(list(levels))
    elif _are_plain_numbers(column):
        values = pd.Categorical(column.values.astype(float))
    else:
        values = column.levels
    values = values.remove_unused_categories()
    base = getattr(contrasts, "base", None)
    if isinstance(base, str | int | float) and base not in values.categories:
        rows = column.among([column.level(base)])
        contrasts.base = values[rows.argmax()] if rows.any() else base
    return Levels(values, contrasts)


def _are_plain_numbers(column: Column) -> bool:
    """Whether the column can be read as numbers without losing anything.

    Distinct codes such as 1.1 and 1.10 would merge, and so would very long ones.
    """
    if not column.is_numeric or column.labels or column.has_leading_zeros or column.words.any():
        return False
    return pd.Series(column.values).nunique() == pd.Series(column.levels).nunique()


def bare_factor(column: Column, counts: np.ndarray) -> Levels | np.ndarray:
    """A column that stands in a formula by itself."""
    if column.is_boolean:
        return column.values
    if column.labels:
        labelled = column.among(column.spelled(*column.labels.values()))
        if labelled.any() and not labelled.all():
            raise _partly_labelled(column, labelled)
        if labelled.all():
            return categorical(column)
    if not column.is_numeric or column.is_categorical:
        return Levels(column.levels.remove_unused_categories())
    values = numbers_of(column)
    if sign := _sign_of_a_code(column, counts):
        name = in_code(column.name)
        raise InputError(
            f"The covariate {column.name!r} {sign}, so a slope on it would mean nothing. Leave it "
            f"out, or write C({name}) for levels. If it is a quantity, write I({name})."
        )
    return values


def _sign_of_a_code(column: Column, counts: np.ndarray) -> str | None:
    values = column.values
    if (values[:1000] % 1).any() or (values % 1).any() or len(distinct := np.unique(values)) < 3:
        return None
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)
    last_word, one_each = "".join(words[-1:]).lower(), len(distinct) == counts.sum()
    if last_word in CODE_WORDS or (one_each and last_word in SERIAL_WORDS):
        return "is named like an identifier or a code"
    if column.has_leading_zeros:
        return "has leading zeros, like a code"
    if one_each and len(distinct) >= FEWEST_SERIAL_NUMBERS and np.ptp(distinct) < 2 * len(distinct):
        return "numbers the people one by one, like an identifier"
    return None


def _partly_labelled(column: Column, labelled: np.ndarray) -> InputError:
    codes = [f"{code:g}" for code in np.unique(column.values[labelled])]
    return InputError(
        f"Some values of {column.name!r} have labels: {listing(map(column.level, codes))}. If they "
        f"mean a missing value, add {missing_option(column, codes)} to leave them out. Otherwise "
        f"write I({in_code(column.name)}) for a slope, or C({in_code(column.name)}) for levels."
    )


def identifier_warnings(column: Column, counts: np.ndarray) -> Iterator[str]:
    """Warn if a column that gets a slope looks like an identifier."""
    values = column.values
    if (values[:1000] % 1).any():
        return
    distinct, inverse = np.unique(values, return_inverse=True)
    people = np.bincount(inverse, counts)
    if len(distinct) < FEWEST_SERIAL_NUMBERS or people.min() != people.max():
        return
    serial = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    alike_in_length = distinct[0] >= 10**3 and len(f"{distinct[0]:.0f}") == len(
        f"{distinct[-1]:.0f}"
    )
    if serial or (alike_in_length and (distinct[0] >= 10**6 or np.ptp(distinct) < distinct[0] / 2)):
        yield (
            f"The covariate {column.name!r} is fitted as a slope, but its {len(distinct):,} values "
            f"look like identifiers. Leave it out, or write I({in_code(column.name)}) if it is a "
            "quantity."
        )
