"""Rows that are not people: further header rows, and totals."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.io.tables.column import Column
from biaslab.io.tables.numbers import matches
from biaslab.io.tables.spelling import EMPTY, key

from .expressions import in_code

MOST_HEADER_ROWS = 4
FEW_LEVELS = 20
TOTAL = (
    r"(?i)^\W*((.+ )?(sub-? ?)?tot(als?|aal|ale)|(sub-? ?)?total( of| for|:| -| \().*"
    r"|(ins)?gesamt|summe)\W*$"
)
# These are answers too, so they mark a total only where the counts add up.
MAYBE_TOTAL = r"(?i)^\W*((all|total) .*|all|overall|sum|both sexes|everyone|persons|combined)\W*$"
ROUNDING = 0.005  # published counts may be rounded, or leave out small cells


class Strays(NamedTuple):
    rows: np.ndarray
    kind: str
    example: str

    def warning(self, row_numbers: np.ndarray) -> str:
        numbers = [str(row_numbers[at]) for at in np.flatnonzero(self.rows)[:6]]
        more = f" and {self.rows.sum() - 6:,} more" * int(self.rows.sum() > 6)
        rows = f"row{'s' * (len(numbers) > 1)} {', '.join(numbers)}{more}"
        return f"Left out {rows} as {self.kind}, not people: {self.example!r:.60}."


def extra_headers(columns: Sequence[Column]) -> Iterator[Strays]:
    """Leading rows of questions, labels or units, whose cells are like none below them."""
    size, example = len(columns[0].cells), ""
    for count in range(min(MOST_HEADER_ROWS, size) + 1):
        filled = [column for column in columns if count < size and not column.missing[count]]
        if any(column.typed or not column.words[count] for column in filled):
            break
        verdicts = [_is_unlike_its_column(column, count) for column in filled]
        if False in verdicts or verdicts.count(True) < 2:
            break
        example = example or filled[0].cells[count].as_py()
    if count:
        yield Strays(np.arange(size) < count, "part of the header", example)


def _is_unlike_its_column(column: Column, row: int) -> bool | None:
    """None where no two cells are alike anyway."""
    if column.is_numeric:
        return True
    codes = column.levels.codes
    repeated = (np.bincount(codes + 1)[1:] > 1).sum()
    if (codes == codes[row]).sum() > 1 or repeated == 1:
        return False
    return True if repeated and 3 * len(column.levels.categories) <= len(codes) + 6 else None


def totals_among_people(columns: Sequence[Column], outcomes: Sequence[Column]) -> Iterator[Strays]:
    """In a table of people, a level called Total is one if none of its rows could be a person's."""
    for column in columns:
        if column.typed or (column.is_numeric and not column.words.any()):
            continue
        for level in filter(re.compile(TOTAL).match, column.levels.categories):
            rows = column.among([level])
            odd = np.any([other.missing for other in columns], axis=0)
            odd[-1] |= rows.sum() == 1
            for outcome in outcomes:
                usual = np.unique(outcome.levels.codes[~rows])
                if outcome.name != column.name and len(usual) <= FEW_LEVELS:
                    odd |= ~np.isin(outcome.levels.codes, usual)
            if odd[rows].all():
                yield Strays(rows, "totals", level)


def totals_among_counts(
    columns: Sequence[Column], counts: np.ndarray, chosen: np.ndarray, where: str
) -> Iterator[Strays]:
    """Rows named as totals, in any column, whose counts repeat those of the others.

    `chosen` rows are those that `where` keeps. Whoever keeps only totals, or names one, means it.
    """
    clearly = {column: matches(column.text, TOTAL) for column in columns}
    perhaps = {column: named | _perhaps_totals(column) for column, named in clearly.items()}
    for marks in (perhaps, clearly, *({column: rows} for column, rows in perhaps.items())):
        totals = np.any([np.zeros_like(chosen), *marks.values()], axis=0)
        times = counts[totals].sum() / max(counts[~totals].sum(), 1)
        if round(times) and abs(times - round(times)) <= ROUNDING:
            for column, rows in marks.items():
                if _is_mixed(rows[chosen]):
                    example = column.text[int((rows & chosen).argmax())].as_py()
                    yield Strays(rows & chosen, "totals", example)
            return
    for column, named in clearly.items():
        if _is_mixed(named[chosen]):
            row = int((named & chosen).argmax())
            if key(level := column.text[row].as_py()) not in key(where):
                raise InputError(
                    f"{column.describe(row)}, but such rows are not the sum of the others. If they "
                    f'are totals, add --where "{in_code(column.name)} != {level!r}" to leave them '
                    "out. If they are people, list that level among those that --where keeps."
                )


def _perhaps_totals(column: Column) -> np.ndarray:
    named = matches(column.text, MAYBE_TOTAL)
    return named & (len(column.text.filter(~named).unique()) > 1)


def _is_mixed(rows: np.ndarray) -> bool:
    return bool(rows.any() and not rows.all())


def require_no_unnamed_total(column: Column, cells: list[np.ndarray], counts: np.ndarray) -> None:
    """Refuse a level that is the others' sum in every cell, as a firm is beside its sites."""
    codes, levels = pd.factorize(column.text.to_pandas().fillna(""))
    by_level = np.bincount(codes, counts.sum(1))
    largest = by_level.argmax()
    if len(levels) < 3 or 2 * by_level[largest] != counts.sum():
        return
    sums = pd.DataFrame(counts).groupby([codes, np.zeros(len(codes)), *cells]).sum()
    table = sums.unstack(0, fill_value=0).stack(0).to_numpy().T
    # A few cells may add up by chance, and levels in one proportion do so by design.
    telling = np.count_nonzero(table[largest]) >= 4 and np.linalg.matrix_rank(table) > 1
    if telling and (2 * table[largest] == table.sum(0)).all():
        raise InputError(
            f"The rows in which {column.name!r} is {levels[largest] or EMPTY!r} are the sum of all "
            f'the others, as totals are. Add --where "{in_code(column.name)} != '
            f'{levels[largest]!r}" to leave them out.'
        )
