"""Totals in a table of counts. They count people twice even if no column in use marks them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtr

from biaslab._core.errors import InputError
from biaslab.io.tables.column import Column
from biaslab.io.tables.spelling import EMPTY, key

from .expressions import in_code
from .strays import TOTAL, Strays

# These are answers too, so they mark a total only where the counts add up.
MAYBE_TOTAL = r"(?i)^\W*((all|total) .*|all|overall|sum|both sexes|everyone|persons|combined)\W*$"
ROUNDING = 0.005  # published counts may be rounded, or leave out small cells
TOO_GOOD = 1e-3  # the chance that counts of different people would agree so well
FEWEST_CELLS, MOST_NESTING = 4, 3


def named_totals(columns: Sequence[Column], counts: np.ndarray) -> Iterator[Strays]:
    """Each column's rows that are named as totals or left blank, if they repeat the others."""
    clearly = {column: column.matching(TOTAL) for column in columns}
    perhaps = {c: rows | _if_others(c, c.matching(MAYBE_TOTAL)) for c, rows in clearly.items()}
    or_blank = {c: rows | _if_others(c, c.empty & (not c.typed)) for c, rows in perhaps.items()}
    for marks in (perhaps, clearly, *({c: rows} for c, rows in perhaps.items()), or_blank):
        totals = np.any([np.zeros(len(counts), bool), *marks.values()], axis=0)
        times = counts[totals].sum() / max(counts[~totals].sum(), 1)
        if round(times) and abs(times - round(times)) <= ROUNDING * round(times):
            for column, rows in marks.items():
                if rows.any():
                    yield Strays(rows, "totals", column.text[int(rows.argmax())].as_py() or EMPTY)
            return


def _if_others(column: Column, rows: np.ndarray) -> np.ndarray:
    """These rows if the rest hold several levels for them to be a total of, and else none."""
    return rows & (bool(rows.any()) and len(column.text.filter(~rows).unique()) > 1)


def require_no_doubtful_total(column: Column, where: str) -> None:
    named = column.matching(TOTAL)
    if named.any() and not named.all():
        row = int(named.argmax())
        if key(level := column.text[row].as_py()) not in key(where):
            fault = f"{column.describe(row)}, but such rows are not the sum of the others"
            raise _refusal(fault, column, level)


def require_no_unnamed_total(
    column: Column, cells: Sequence[Column], counts: np.ndarray, where: str
) -> None:
    """Refuse a level that is the others' sum in every cell, as a firm is beside its sites."""
    codes, levels = pd.factorize(column.text.to_pandas().fillna(""))
    people = np.bincount(codes, counts.sum(1))
    largest, (second, first) = people.argmax(), np.sort(np.append(people, 0))[-2:]
    # A nation is half of the other rows where its regions and their districts are both listed.
    times = round(people.sum() / first - 1)
    nested = times > 1 and (len(levels) < 3 * times or first < 1.2 * second)
    if (
        len(levels) < 3
        or not 1 <= times <= MOST_NESTING
        or nested
        or repr(levels[largest]) in where.replace('"', "'")
    ):
        return
    places = [codes, np.zeros(len(codes)), *(other.levels.codes for other in cells)]
    by_level = pd.DataFrame(counts).groupby(places).sum().unstack(0, fill_value=0)
    table = by_level.stack(0, future_stack=True).to_numpy()
    table = table[table[:, largest] > 0]
    if len(table) < FEWEST_CELLS or np.linalg.matrix_rank(table) < 2:
        return  # a few cells may add up by chance, and levels in one proportion do so by design
    whole, parts = times * table[:, largest], table.sum(1) - table[:, largest]
    misfits = np.sort(((whole - parts) ** 2 + 0.25) / (times * whole + parts))
    misfits = misfits[: len(misfits) - len(misfits) // 6]  # a suppressed count spoils its cell
    if chdtr(len(misfits), misfits.sum()) < TOO_GOOD / len(table):
        level = levels[largest] or EMPTY
        fault = f"The rows in which {column.name!r} is {level!r} are the sum of others"
        raise _refusal(fault, column, levels[largest])


def _refusal(fault: str, column: Column, level: str) -> InputError:
    return InputError(
        f'{fault}. If they are totals, add --where "{in_code(column.name)} != {level!r}" to leave '
        "them out. If they are people, list that level among those that --where keeps."
    )
