"""Comparing a column with a value or another column, as numbers, dates or levels.

Answers are pandas's nullable booleans, so that a missing value leaves a row undecided.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biaslab._core.errors import InputError, listing
from biaslab.io.tables import dates, spelling
from biaslab.io.tables.column import Column
from biaslab.io.tables.spelling import as_number, key

from .expressions import in_code
from .missing import missing_option

# What part of a user's expression computes: a `Column`, a Series, an array, a constant, or anything
# that NumPy, pandas or formulaic returns. Only running the expression tells which.
Operand: TypeAlias = Any
Test: TypeAlias = Callable[[Operand, Operand], Operand]
MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge}
MIRRORED |= {after: before for before, after in MIRRORED.items()}
MOST_ADVISED_TOKENS, MOST_ADVISED_LEVELS = 5, 20
PERIODS = {
    r"\d{4}": pd.DateOffset(years=1),
    rf"\d{{4}}[-/]\d\d?|{dates.MONTH}[ -]\d{{4}}": pd.DateOffset(months=1),
    r"[^:]*": pd.DateOffset(days=1),
}
YYYYMMDD = r"^[12]\d{7}$"
WRITE_DATES = "Write dates as 2020-12-31, and times as 2020-12-31 23:59 or 23:59"


class Unreadable(NamedTuple):
    """Cells that are not what their column was read as. They matter only if they decide a row."""

    column: Column
    rows: np.ndarray
    as_dates: bool = False

    def refuse(
        self, among: np.ndarray | np.bool_ | None = None, could_be_levels: bool = True
    ) -> None:
        rows = self.rows if among is None else self.rows & among
        if not rows.any():
            return
        column, texts = self.column, self.column.text.filter(rows).unique().to_pylist()
        rule = "it is not " + ("a date that reads one way" if self.as_dates else "a finite number")
        if label := column.labels.get(key(texts[0])):
            rule = f"it is labelled {label!r}, which is no quantity"
        if len(texts) <= MOST_ADVISED_TOKENS:
            option = missing_option(column, texts)
            rule += f". If that means a missing value, add {option} to leave it out"
        if self.as_dates:
            rule += f". {WRITE_DATES}"
        elif (
            could_be_levels
            and not column.labels
            and len(column.levels.categories) <= MOST_ADVISED_LEVELS
        ):
            rule += (
                f". If the column holds levels, write C({in_code(column.name)}) in a formula, and "
                "put each level in quotes in a condition"
            )
        column.require(~rows, rule)


def _not_numbers(column: Column) -> Unreadable:
    """Words, and codes that are labelled as a refusal or the like."""
    codes = [
        as_number(code) for code, text in column.labels.items() if spelling.NON_ANSWER.search(text)
    ]
    return Unreadable(
        column, column.words | np.isin(column.values, codes) if codes else column.words
    )


def numbers_of(column: Column, could_be_levels: bool = True) -> np.ndarray:
    _not_numbers(column).refuse(could_be_levels=could_be_levels)
    return column.values


def answers(values: ArrayLike, undecided: ArrayLike) -> pd.Series:
    values, undecided = np.broadcast_arrays(np.asarray(values, bool), np.asarray(undecided, bool))
    return pd.Series(pd.arrays.BooleanArray(values.copy(), undecided.copy()))


def _plainly(test: Test, left: Operand, right: Operand) -> pd.Series:
    with np.errstate(invalid="ignore"):
        return answers(test(left, right), pd.isna(left) | pd.isna(right))


class Comparer:
    """Collects the `unreadable` cells that it meets."""

    def __init__(self) -> None:
        self.unreadable: list[Unreadable] = []

    def numbers(self, column: Column) -> np.ndarray:
        self.unreadable.append(cells := _not_numbers(column))
        return np.where(cells.rows, np.nan, column.exact_values)

    def instants(self, column: Column) -> pd.Series:
        """Times with their zone where they have one, so that differences are true durations."""
        if not column.mostly(dates.ZONED):
            return pd.Series(self.dates(column))
        in_utc = pd.Series(self.dates(column, in_utc=True)).dt.tz_localize("UTC")
        return in_utc.dt.tz_convert(getattr(column.cells.type, "tz", "UTC"))

    def dates(self, column: Column, in_utc: bool = False) -> np.ndarray:
        times = column.utc_times if in_utc else column.clock_times
        self.unreadable.append(Unreadable(column, np.isnat(times) & ~column.missing, as_dates=True))
        return times

    def compare(self, test: Test, left: Operand, right: Operand) -> Operand:
        """Each side is a `Column`, an array or a constant."""
        if test is operator.ne:
            equal = self.compare(operator.eq, left, right)
            return ~equal if isinstance(equal, pd.Series) else not equal
        if isinstance(right, Column) and not isinstance(left, Column):
            test, left, right = MIRRORED.get(test, test), right, left
        if not isinstance(left, Column):
            return (
                _plainly(test, left, right)
                if np.ndim(left) or np.ndim(right)
                else test(left, right)
            )
        if isinstance(right, Column):
            return self._with_column(test, left, right)
        if isinstance(right, pd.Timestamp | np.datetime64):
            right = str(right)
        if test is operator.eq and (right is None or (isinstance(right, str) and not right)):
            return answers(left.missing, False)
        if isinstance(right, str):
            return self._with_text(test, left, right.strip())
        return self._with_numbers(test, left, right)

    def _with_numbers(self, test: Test, column: Column, numbers: Operand) -> pd.Series:
        if column.is_numeric and column.labels and test is operator.eq:
            return _plainly(test, column.values, numbers)
        if column.is_numeric or column.is_boolean:
            return _plainly(test, self.numbers(column), numbers)
        if np.ndim(numbers) == 0 and not column.is_date:
            return self._with_text(test, column, str(numbers))
        raise InputError(
            f"Column {column.name!r} holds {'dates' if column.is_date else 'text'}, which cannot "
            "be compared with a number. Put a date or a level in quotes."
        )

    def _with_text(self, test: Test, column: Column, text: str) -> pd.Series:
        if column.is_date or (re.search(dates.UNAMBIGUOUS, text) and column.mostly(YYYYMMDD)):
            written = f"{text}-01" if len(text) == 4 else text  # a year starts in January
            moment = dates.parse_dates(pd.Series([written]))[0]
            if not pd.isna(moment):
                return self._with_date(test, column, text, moment)
        if test is operator.eq:
            level = column.level(text)
            if column.has_leading_zeros and text.isdigit() and key(level) != text:
                raise spelling.unknown_level(text, column.levels.categories, repr(column.name))
            return answers(column.among([level]), column.missing)
        if ranking := column.ranking:
            wanted = key(text) if key(text) in ranking else key(column.level(text))
            return _plainly(test, _ranks(column), ranking.index(wanted))
        if column.is_date:
            raise InputError(f"{text!r} is not a date that reads one way. {WRITE_DATES}.")
        if column.is_numeric and not (column.words.any() or column.labels):
            if np.isnan(as_number(text)) or "," in text:
                raise InputError(f"Column {column.name!r} holds numbers, so write {text!r} as one.")
            return _plainly(test, column.values, as_number(text))
        raise _unordered(column)

    def _with_date(self, test: Test, column: Column, text: str, start: pd.Timestamp) -> pd.Series:
        """A date without a time stands for its whole day, month or year."""
        if bool(re.match(dates.TIME_OF_DAY, text, re.I)) != _holds_times_of_day(column):
            raise InputError(
                f"Column {column.name!r} and {text!r} must both be dates, or both be times of day. "
                f"For a date's time of day, write {in_code(column.name)}.dt.time."
            )
        if in_utc := bool(re.search(dates.ZONED, text)):
            _require_zones(column)
            start = dates.parse_dates(pd.Series([text]), in_utc)[0]
        spans = (span for form, span in PERIODS.items() if re.fullmatch(form, text, re.I))
        end = start + next(spans, pd.Timedelta(1, "us"))
        times = self.dates(column, in_utc)
        position = (times >= end.to_datetime64()).astype(int) - (times < start.to_datetime64())
        return answers(test(position, 0), np.isnat(times))

    def _with_column(self, test: Test, left: Column, right: Column) -> pd.Series:
        pair = (left, right)
        if left.is_date and right.is_date:
            if in_utc := any(column.mostly(dates.ZONED) for column in pair):
                _require_zones(*pair)
            return _plainly(test, *(self.dates(column, in_utc) for column in pair))
        if left.ranking and left.ranking == right.ranking:
            return _plainly(test, _ranks(left), _ranks(right))
        as_codes = test is operator.eq and any(c.has_leading_zeros or c.labels for c in pair)
        if all(column.is_numeric or column.is_boolean for column in pair) and not as_codes:
            return _plainly(test, *map(self.numbers, pair))
        if test is not operator.eq:
            raise _unordered(right if left.is_numeric else left)
        first, second = (
            np.array([*map(key, c.levels.categories), ""])[c.levels.codes] for c in pair
        )
        return answers(first == second, left.missing | right.missing)


def _ranks(column: Column) -> np.ndarray:
    by_level = [column.ranking.index(key(level)) for level in column.levels.categories]
    return np.array([*by_level, np.nan])[column.levels.codes]


def _holds_times_of_day(column: Column) -> bool:
    return column.mostly(f"(?i)^{dates.TIME_OF_DAY}")


def _require_zones(*columns: Column) -> None:
    for column in columns:
        if not column.mostly(dates.ZONED):
            raise InputError(
                f"The times in {column.name!r} have no time zone, so they cannot be compared with "
                "one that has."
            )


def _unordered(column: Column) -> InputError:
    levels = column.levels.categories
    return InputError(
        f"Column {column.name!r} holds levels, which have no order but their spelling: "
        f"{listing(levels)}. List those that you want, as in "
        f"{in_code(column.name)} in {levels[:2].tolist()}."
    )
