"""The rows that an audit considers: those that are people, and that `where` does not rule out."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Request
from biaslab.io.tables.column import Column
from biaslab.io.tables.spelling import key

from . import margins, strays
from .comparisons import numbers_of
from .evaluation import Evaluator
from .missing import missing_tokens
from .question import Question
from .survey import SamplingFrame, person_weights

MOST_PEOPLE = 10**11


class Subtable(NamedTuple):
    """Some rows of the columns in use, and how many people each row is.

    `where` is neither true nor false in `undecided` rows. `successes` is given where the outcome
    counts them out of trials.
    """

    columns: Mapping[str, Column]
    counts: np.ndarray
    undecided: np.ndarray
    is_counted: bool = False
    successes: np.ndarray | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Subtable":
        """All the rows, each as one person."""
        size = len(next(iter(columns.values())).cells)
        return cls(columns, np.ones(size), np.zeros(size, bool))

    def take(self, rows: np.ndarray) -> "Subtable":
        if rows.all():
            return self
        return Subtable(
            {name: column.take(rows) for name, column in self.columns.items()},
            self.counts[rows],
            self.undecided[rows],
            self.is_counted,
            None if self.successes is None else self.successes[rows],
        )

    @property
    def frequencies(self) -> np.ndarray | None:
        """The counts, unless every row is one person."""
        return self.counts if self.is_counted else None

    @property
    def row_numbers(self) -> np.ndarray:
        return next(iter(self.columns.values())).row_numbers


class ByOutcome(NamedTuple):
    """Rows with one outcome each: the row each came from, its outcome, and its count."""

    rows: np.ndarray | slice
    positive: np.ndarray
    counts: np.ndarray


def by_outcome(people: np.ndarray, positives: np.ndarray) -> ByOutcome:
    """A row that holds both outcomes becomes two."""
    if people.all() and ((positive := positives > 0) == (positives == people)).all():
        return ByOutcome(slice(None), positive, people)
    counts = np.column_stack([people - positives, positives])
    rows, outcome = np.nonzero(counts)
    return ByOutcome(rows, outcome == 1, counts[rows, outcome])


class ChosenRows(NamedTuple):
    """The rows to consider, their sampling design, and a warning for each kind left out."""

    subtable: Subtable
    frame: SamplingFrame
    warnings: list[str]


def chosen_rows(question: Question, request: Request) -> ChosenRows:
    subtable, warnings = _without_strays(question, request)
    if question.size:
        subtable = _with_counts(subtable, question, are_trials=bool(request.outcome.trials))
    frame = SamplingFrame.of(question.design, subtable.columns, subtable.counts)
    if weights := question.design.weights:
        if (weightless := person_weights(subtable.columns[weights]) == 0).all():
            raise InputError(f"No rows are left to analyse: every weight in {weights!r} is 0.")
        if weightless.any():
            rows = strays.rows_named(subtable.row_numbers[weightless])
            warnings.append(f"Left out {rows}, for having a weight of 0.")
        subtable = subtable.take(~weightless)
    if not question.size:
        return ChosenRows(_where(question, subtable), frame, warnings)
    subtable, of_totals = _where_without_totals(question, subtable)
    uncounted = subtable.row_numbers[subtable.columns[question.size].missing]
    if len(uncounted):
        warnings.append(
            f"Left out {strays.rows_named(uncounted)}, for want of a count. That may be any number "
            "of people, and it distorts the rates unless it is few."
        )
    return ChosenRows(subtable, frame, warnings + of_totals)


def _without_strays(question: Question, request: Request) -> tuple[Subtable, list[str]]:
    """Read the columns in use, and leave out repeated headers and totals, with warnings."""
    table = question.table
    columns = table.read(question.columns, missing_tokens(request.reading.missing, table))
    used = list({column.name: column for column in columns.values()}.values())
    whole = Subtable.of(columns)
    not_people = list(strays.extra_headers(used, lambda: question.every_column))
    if not question.size:
        searched = question.every_column if question.is_searchable else used
        outcomes = [columns[name] for name in question.outcome.columns]
        not_people += strays.totals_among_people(searched, used, outcomes)
    warnings = [stray.warning(whole.row_numbers) for stray in not_people]
    if table.footnotes:
        notes = listing([note[:60] for note in table.footnotes], 3)
        warnings.append(f"Left out below the table, as notes or totals: {notes}.")
    left_out = np.any([whole.undecided, *(stray.rows for stray in not_people)], axis=0)
    return whole.take(~left_out), warnings


def columns_besides(
    question: Question, names: Collection[str], row_numbers: np.ndarray
) -> list[Column]:
    """The table's other columns, in some of its rows."""
    others = [column for column in question.every_column if column.name not in names]
    return [column.take(np.isin(column.row_numbers, row_numbers)) for column in others]


def _where(question: Question, subtable: Subtable) -> Subtable:
    if not len(subtable.counts):
        raise InputError("No rows are left to analyse: all count nobody.")
    if not question.where:
        return subtable
    answers = Evaluator(question.where, subtable.columns, subtable.frequencies).as_condition()
    if not (chosen := answers.to_numpy(bool, na_value=True)).any():
        raise InputError("No rows are left to analyse: all are filtered out.")
    return subtable._replace(undecided=answers.isna()).take(chosen)


def _with_counts(subtable: Subtable, question: Question, are_trials: bool) -> Subtable:
    size, successes = subtable.columns[str(question.size)], None
    counts = _people_in(size, if_missing=1)  # so that the row lasts until it is reported
    if are_trials:
        outcome = subtable.columns[str(question.outcome.bare)]
        successes = _people_in(outcome, if_missing=0)
        outcome.require((successes <= counts) | size.missing, f"it is more than {size.name!r}")
    return subtable._replace(counts=counts, is_counted=True, successes=successes).take(counts > 0)


def _people_in(column: Column, if_missing: int) -> np.ndarray:
    counts = np.where(column.missing, if_missing, numbers_of(column, could_be_levels=False)).astype(
        float
    )
    rule = "counts must be whole numbers of people. Survey weights go in weights"
    column.require((counts >= 0) & (counts % 1 == 0), rule)
    if counts.sum() > MOST_PEOPLE:
        raise InputError(f"Column {column.name!r} adds up to more than {MOST_PEOPLE:,} people.")
    return counts


def _where_without_totals(question: Question, subtable: Subtable) -> tuple[Subtable, list[str]]:
    """Apply `where` to a table of counts, and leave out the rows that are totals of others.

    Totals that `where` names, and keeps alone, stay: the user means to audit them.
    """
    where, numbers = question.where.text if question.where else "", subtable.row_numbers
    sizes = [question.size]
    if subtable.successes is not None:
        sizes.append(question.outcome.bare)
    counting = {subtable.columns[str(name)].name for name in sizes}

    def dimensions(rows: np.ndarray) -> list[Column]:
        return columns_besides(question, counting, rows)

    totals, warnings = list(margins.named_totals(dimensions(numbers), subtable.counts)), []
    for is_named in (False, True):
        subtable = _where(question, subtable) if is_named else subtable
        for stray in totals:
            rows = np.isin(subtable.row_numbers, numbers[stray.rows])
            if (key(stray.example) in key(where)) == is_named and rows.any() and not rows.all():
                warnings.append(stray._replace(rows=rows).warning(subtable.row_numbers))
                subtable = subtable.take(~rows)

    decided = subtable.take(~subtable.undecided)
    counts, columns = decided.counts[:, None], dimensions(decided.row_numbers)
    if decided.successes is not None:
        counts = np.column_stack([decided.successes, decided.counts - decided.successes])
    roles = {subtable.columns[name].name for role in question.answers for name in role.columns}
    candidates = [c for c in columns if len(counts) and (c.name in roles or not c.is_numeric)]
    for column in candidates:
        margins.require_no_doubtful_total(column, where)
        others = [other for other in candidates if other is not column]
        for cells in (others, [other for other in others if other.name in roles]):
            margins.require_no_unnamed_total(column, cells, counts, where)
    return subtable, warnings
