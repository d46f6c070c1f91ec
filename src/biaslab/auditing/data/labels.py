"""Outcomes, predictions and verified labels as yes or no. No level becomes "no" by default."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Level, Levels
from biaslab.io.tables.column import Column
from biaslab.io.tables.spelling import EMPTY, key, split_list

from .evaluation import Evaluator
from .expressions import Expression, in_code
from .groups import is_non_answer
from .missing import missing_option
from .subtable import Subtable

MOST_LEVELS = 20


class LabelColumn(NamedTuple):
    """A yes or no for each row. A condition or a count of successes has no levels."""

    column: str
    positive: list[str]
    negative: list[str]
    values: np.ndarray

    def __str__(self) -> str:
        return f"{self.column} = {' or '.join(self.positive)}" if self.positive else self.column


class ConditionLabel:
    """A label that is a condition."""

    def __init__(self, condition: Expression, subtable: Subtable) -> None:
        self.text = condition.text
        self.columns = [subtable.columns[name] for name in condition.columns]
        self.answers = Evaluator(condition, subtable.columns, subtable.frequencies).as_condition()
        self.missing = self.answers.isna()

    def label(self, rows: np.ndarray) -> LabelColumn:
        return LabelColumn(self.text, [], [], self.answers.to_numpy(bool, na_value=False)[rows])

    def answered(self, label: LabelColumn) -> tuple[np.ndarray, np.ndarray]:
        """Which of all the rows are a yes, and which a no."""
        return self.answers.to_numpy(bool, na_value=False), ~self.answers.to_numpy(
            bool, na_value=True
        )


class ColumnLabel:
    """A label that is some of a column's levels. `prefix` starts the names of its options."""

    def __init__(
        self,
        column: Column,
        counts: np.ndarray,
        positive: Levels | None,
        negative: Levels | None,
        prefix: str,
    ) -> None:
        self.options = f"--{prefix}positive", f"--{prefix}negative"
        self.positive, self.negative = (_listed(given, column) for given in (positive, negative))
        named = {key(level) for level in (*(self.positive or ()), *(self.negative or ()))}
        tokens = [token for token in column.missing_tokens if key(token) not in named]
        if len(tokens) < len(column.missing_tokens):
            column = replace(column, missing_tokens=tokens, part_of=None)
        self.column, self.columns, self.counts = column, [column], counts
        self.missing = column.missing & ~(column.empty & ("" in named))

    def people_by_level(self, rows: np.ndarray) -> dict[str, int]:
        levels = self.column.levels
        people = np.bincount(levels.codes[rows] + 1, self.counts[rows], len(levels.categories) + 1)
        present = np.flatnonzero(people)
        return dict(
            zip(
                np.array([EMPTY, *levels.categories], object)[present],
                people[present].astype(int),
                strict=True,
            )
        )

    def _spelled(self, wanted: Sequence[Level]) -> list[str]:
        levels = (self.column.level(level) if key(level) else EMPTY for level in wanted)
        return list(dict.fromkeys(levels))

    def values(self, positive: list[str], rows: np.ndarray) -> np.ndarray:
        return (self.column.among(positive) | (self.column.empty & (EMPTY in positive)))[rows]

    def label(self, rows: np.ndarray) -> LabelColumn:
        """It is false in those of the rows that lack an answer."""
        name, people = self.column.name, self.people_by_level(rows & ~self.missing)
        if len(people) > MOST_LEVELS:
            example = (
                f"{in_code(name)} > {np.nanmedian(self.column.values):g}"
                if self.column.is_numeric
                else f"{in_code(name)} == {next(iter(people))!r}"
            )
            is_amount = self.column.is_numeric and self.options[0] == "--positive"
            raise InputError(
                f"Column {name!r} has {len(people):,} different values, too many for a yes-or-no "
                f'label; the limit is {MOST_LEVELS}. Give a condition, such as "{example}".'
                + (" To compare the amounts themselves, add --family normal." if is_amount else "")
            )
        negative = self._spelled(self.negative or [])
        positive = self.positive_levels(people, negative)
        if both := [level for level in positive if level in negative]:
            raise InputError(f"In {name!r}, {listing(both)} cannot be both positive and negative.")
        rest = [level for level in people if level not in positive + negative]
        if len(rest) > (self.negative is None):
            raise self._unassigned({level: people[level] for level in rest}, positive)
        negative = [level for level in people if level not in positive]
        if not negative:
            self._refuse_blanks_for_no(positive)
        return LabelColumn(name, positive, negative, self.values(positive, rows))

    def answered(self, label: LabelColumn) -> tuple[np.ndarray, np.ndarray]:
        """Which of all the rows are a yes, and which a no."""
        everyone = np.ones(len(self.counts), bool)
        no = [*label.negative, *self._spelled(self.negative or [])]
        return self.values(label.positive, everyone), self.values(no, everyone)

    def positive_levels(self, people: Mapping[str, int], negative: list[str]) -> list[str]:
        if self.positive is not None:
            return self._spelled(self.positive)
        ones, zeros = self.column.spelled(1, True), self.column.spelled(0, False)
        # A package's code of 1 says nothing about which of its labels is meant.
        if not self.column.labels and not {*ones} & {*negative}:
            others = {*people} - {*ones, *zeros, *negative}
            if not others or (self.negative is not None and zeros):
                return list(dict.fromkeys(ones)) or ["1"]
        raise InputError(
            f"Say which level of {self.column.name!r} counts as positive ({self.options[0]}). It "
            f"has {_with_counts(people)}."
        )

    def _unassigned(self, people: Mapping[str, int], positive: list[str]) -> InputError:
        fault = "several levels besides" if self.negative is None else "levels neither negative nor"
        advice = f"List each in {' or '.join(self.options)}, or give a condition. "
        advice += "Rows that are neither yes nor no are left out by --where."
        if unanswered := list(filter(is_non_answer, people)):
            option = missing_option(self.column, unanswered)
            advice += f" To leave out {listing(unanswered)}, add {option} instead."
        return InputError(
            f"Column {self.column.name!r} has {fault} the positive {listing(positive)}: "
            f"{_with_counts(people)}. {advice}"
        )

    def _refuse_blanks_for_no(self, positive: list[str]) -> None:
        if tokens := self.column.tokens_in(self.missing):
            token = "''" if (commonest := next(iter(tokens))) == EMPTY else repr(commonest)
            raise InputError(
                f"Column {self.column.name!r} holds only {listing(positive)}, and is blank for "
                f"{self.counts[self.missing].sum():,.0f} people. If a blank means no, add "
                f"{self.options[1]} {token} to count them."
            )


LabelReader = ColumnLabel | ConditionLabel


def label_reader(
    label: Expression,
    subtable: Subtable,
    positive: Levels | None,
    negative: Levels | None,
    prefix: str = "",
) -> LabelReader:
    """A reader of a yes-or-no column or condition.

    It knows at once which rows lack an answer, and gives the labels once the rows are chosen.
    """
    if label.bare:
        return ColumnLabel(
            subtable.columns[label.bare], subtable.counts, positive, negative, prefix
        )
    return ConditionLabel(label, subtable)


def _listed(given: Levels | None, column: Column) -> Sequence[Level] | None:
    if isinstance(given, str):
        # Only a level that is spelled with this very comma holds one: 2,0 is not the number 2.
        whole = "," not in given or given.strip().casefold() in map(
            str.casefold, column.levels.categories
        )
        return [given] if whole else split_list(given)
    return list(given) if np.iterable(given) else None if given is None else [given]


def _with_counts(people: Mapping[str, int]) -> str:
    return ", ".join(f"{level!r} ({count:,})" for level, count in people.items())


def verified_label(reader: ColumnLabel, outcome: LabelColumn, rows: np.ndarray) -> LabelColumn:
    """True labels may be coded as the outcome is, or as 0/1 where that cannot be misread."""
    column, checked = reader.column, rows & ~reader.missing
    if not checked.any():
        raise InputError(f"Column {column.name!r} is empty in every analysed row.")
    present = list(reader.people_by_level(checked))
    same, other = column.spelled(*outcome.positive), column.spelled(*outcome.negative)
    if reader.positive is None and {*present} <= {*same, *other}:
        positive = same or outcome.positive
    elif reader.positive is None and {*map(key, outcome.negative)} & {"1", "true"}:
        raise InputError(
            f"Column {column.name!r} is coded unlike {outcome.column!r}, so say which of its "
            "levels counts as positive (--verified-positive)."
        )
    else:
        positive = reader.positive_levels(reader.people_by_level(checked), [])
    negative = [level for level in present if level not in positive]
    if len(negative) > 1 and (unknown := [level for level in negative if level not in other]):
        raise InputError(
            f"Column {column.name!r} has several levels besides the positive: {listing(negative)}. "
            f"List any that means unchecked, as in {missing_option(column, unknown[-1:])} for "
            f"{unknown[-1]!r}, and merge the rest."
        )
    return LabelColumn(column.name, positive, negative, reader.values(positive, rows))
