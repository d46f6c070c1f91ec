"""The rows that an audit considers: those that are people, and that `where` does not rule out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Request
from biaslab.io.tables.column import Column

from . import strays
from .comparisons import numbers_of
from .evaluation import Evaluation
from .missing import missing_tokens
from .question import Question

MOST_PEOPLE = 10**11


class Sheet(NamedTuple):
    """Some rows of the columns in use, and how many people each row is.

    `where` is neither true nor false in `undecided` rows. `successes` is given where the outcome
    counts them out of trials.
    """

    columns: Mapping[str, Column]
    counts: np.ndarray
    undecided: np.ndarray
    is_counted: bool = False
    successes: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Sheet":
        if rows.all():
            return self
        return Sheet(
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


def chosen_rows(question: Question, request: Request) -> tuple[Sheet, list[str]]:
    """The sheet, and a warning for each kind of row that was left out as not being people."""
    table = question.table
    columns = table.read(question.columns, missing_tokens(request.missing, table))
    distinct = list({column.name: column for column in columns.values()}.values())
    size = len(distinct[0].cells)
    whole = Sheet(columns, np.ones(size), np.zeros(size, bool))
    found = list(strays.extra_headers(distinct))
    if not question.size:
        found += strays.totals_among_people(
            distinct, [columns[n] for n in question.outcome.columns]
        )
    warnings = [stray.warning(whole.row_numbers) for stray in found]
    if table.footnotes:
        notes = listing([note[:60] for note in table.footnotes], 3)
        warnings.append(f"Left out below the table, as notes or totals: {notes}.")
    sheet = whole.take(~np.any([whole.undecided, *(stray.rows for stray in found)], axis=0))
    if question.size:
        sheet = _with_counts(sheet, question, are_trials=bool(request.trials))

    chosen = np.ones(len(sheet.counts), bool)
    if question.where and chosen.any():
        answers = Evaluation(question.where, sheet.columns, sheet.frequencies).as_condition()
        sheet, chosen = (
            sheet._replace(undecided=answers.isna()),
            answers.to_numpy(bool, na_value=True),
        )
    if question.size and chosen.any():
        for stray in _totals(
            question, sheet, chosen, np.isin(whole.row_numbers, sheet.row_numbers)
        ):
            warnings.append(stray.warning(sheet.row_numbers))
            chosen = chosen & ~stray.rows
    if not chosen.any():
        cause = "are filtered out" if len(chosen) else "count nobody"
        raise InputError(f"No rows are left to analyse: all {cause}.")
    return sheet.take(chosen), warnings


def _with_counts(sheet: Sheet, question: Question, are_trials: bool) -> Sheet:
    size, successes = sheet.columns[str(question.size)], None
    counts = _people_in(size, if_missing=1)  # so that the row's loss is reported
    if are_trials:
        outcome = sheet.columns[str(question.outcome.bare)]
        successes = _people_in(outcome, if_missing=0)
        outcome.require((successes <= counts) | size.missing, f"it is more than {size.name!r}")
    return sheet._replace(counts=counts, is_counted=True, successes=successes).take(counts > 0)


def _people_in(column: Column, if_missing: int) -> np.ndarray:
    counts = np.where(column.missing, if_missing, numbers_of(column)).astype(float)
    column.require((counts >= 0) & (counts % 1 == 0), "counts must be whole numbers of people")
    if counts.sum() > MOST_PEOPLE:
        raise InputError(f"Column {column.name!r} adds up to more than {MOST_PEOPLE:,} people.")
    return counts


def _totals(
    question: Question, sheet: Sheet, chosen: np.ndarray, in_table: np.ndarray
) -> list[strays.Strays]:
    """Totals count people twice even if the column that marks them is not in use."""
    texts = [column.take(in_table) for column in question.table.text_columns()]
    where = question.where.text if question.where else ""
    named = list(strays.totals_among_counts(texts, sheet.counts, chosen, where))
    rest = chosen & ~np.any([sheet.undecided, *(stray.rows for stray in named)], axis=0)
    roles, counts = question.answers, sheet.counts[:, None]
    if sheet.successes is not None:
        roles, counts = (
            roles[1:],
            np.column_stack([sheet.successes, sheet.counts - sheet.successes]),
        )
    crossed = [sheet.columns[name] for role in roles for name in role.columns]
    for column in texts if rest.any() else ():
        cells = [other.levels.codes[rest] for other in crossed if other.name != column.name]
        strays.require_no_unnamed_total(column.take(rest), cells, counts[rest])
    return named
