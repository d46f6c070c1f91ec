"""Rows that are not people: further header rows, and totals in a table of people."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import joined
from biaslab.io.tables.column import Column

MOST_HEADER_ROWS = 4
FEW_LEVELS = 20
NEARLY_ALWAYS = 0.95
TOTAL = (
    r"(?i)^\W*((\S+ ){0,4}(sub-? ?)?tot(als?|aal|ale)|(ins)?gesamt|summe"
    r"|((sub-? ?)?total( of| for|:| -| \()|sum of ).*)\W*$"
)


class Strays(NamedTuple):
    rows: np.ndarray
    kind: str
    example: str

    def warning(self, row_numbers: np.ndarray) -> str:
        rows = rows_named(row_numbers[self.rows])
        return f"Left out {rows} as {self.kind}, not people: {self.example!r:.60}."


def rows_named(numbers: np.ndarray) -> str:
    return f"{'rows' if len(numbers) > 1 else 'row'} {joined(numbers, 6)}"


def extra_headers(
    used: Sequence[Column], every: Callable[[], Sequence[Column]]
) -> Iterator[Strays]:
    """Leading rows of questions, labels or units, whose cells are like none below them."""

    def is_all_words(row: int, columns: Sequence[Column]) -> bool:
        typed_first = sorted(columns, key=lambda column: not column.typed)
        return all(c.missing[row] or (not c.typed and c.words[row]) for c in typed_first)

    def is_header(row: int) -> bool:
        verdicts = [_is_unlike_its_column(c, row) for c in used if not c.missing[row]]
        return False not in verdicts and verdicts.count(True) >= 2

    size, count = len(used[0].cells), 0
    while count < min(MOST_HEADER_ROWS, size) and is_all_words(count, used) and is_header(count):
        if not is_all_words(count, every()):
            break  # a number in any column makes it somebody's row
        count += 1
    if count:
        example = next(column.text[0].as_py() for column in used if not column.missing[0])
        yield Strays(np.arange(size) < count, "part of the header", example)


def _is_unlike_its_column(column: Column, row: int) -> bool | None:
    """Whether a cell is unlike the rest of its column, or None if the column cannot tell."""
    if column.is_numeric:
        return True
    if column.is_date:
        return not any(map(str.isdigit, column.text[row].as_py()[:1])) and np.isnat(
            column.clock_times[row]
        )
    codes = column.levels.codes
    repeated = (np.bincount(codes + 1)[1:] > 1).sum()
    if (codes == codes[row]).sum() > 1 or repeated == 1:
        return False
    return True if repeated and 3 * len(column.levels.categories) <= len(codes) + 6 else None


def totals_among_people(
    columns: Sequence[Column], used: Sequence[Column], outcomes: Sequence[Column]
) -> Iterator[Strays]:
    """A level such as Total marks totals if none of its rows could be a person's."""
    named = {column: column.matching(TOTAL) for column in columns}
    suspects = np.any([np.zeros(len(used[0].cells), bool), *named.values()], axis=0)
    if not suspects.any() or suspects.all():
        return
    usually_filled = [c for c in columns if (~c.missing[~suspects]).mean() >= NEARLY_ALWAYS]
    blanks = np.sum([0 * suspects, *(column.missing for column in usually_filled)], axis=0)
    odd = (blanks >= min(max(len(columns) // 3, 1), 2)) | np.any([c.missing for c in used], axis=0)
    for column, rows in named.items():
        if not rows.any():
            continue
        unheard_of = np.zeros(len(odd), bool)
        for outcome in outcomes:
            usual = np.unique(outcome.levels.codes[~suspects])
            if outcome.name != column.name and len(usual) <= FEW_LEVELS:
                unheard_of |= ~np.isin(outcome.levels.codes, usual)
        is_total = np.zeros(len(odd), bool)
        for level in column.levels[rows].dropna().unique():
            its_rows = column.among([level])
            is_last = its_rows[-1] and its_rows.sum() == 1 and column.name in (c.name for c in used)
            is_total |= its_rows & (is_last or (odd | unheard_of)[its_rows].all())
        if is_total.any():
            yield Strays(is_total, "totals", column.text[int(is_total.argmax())].as_py())
