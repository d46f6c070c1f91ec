"""Values so far from the rest of their column that they may be codes or slips."""

import re
from collections.abc import Iterator

import numpy as np

from biaslab.io.tables.column import Column

from .missing import missing_option

MOST_FAR_VALUES, MOST_IN_A_LONG_COLUMN, FEWEST_USUAL_VALUES = 5, 20, 4
SAMPLE = 4096
# The gap that sets a value apart, as a multiple of the range of all the others.
FAR, FAR_FOR_A_CODE, FAR_FOR_THE_ONLY_NEGATIVE = 6, 1, 0.3
DOMINANT = 0.25  # of the squared distances from the median
LIKE_A_CODE = re.compile(r"-?(9+[5-8]|9{2,}|8{2,}|7{2,}|6{3,})|-[1-9]")


def outlier_warnings(column: Column) -> Iterator[str]:
    if _plainly_has_none(column.values):
        return
    distinct = np.unique(column.values[np.isfinite(column.values)])
    high = _count_far_out(distinct)
    low = _count_far_out(distinct[: len(distinct) - high][::-1])
    high = high or _count_far_out(distinct[low:])
    if not low + high:
        return
    usual = distinct[low : len(distinct) - high]
    rows = np.flatnonzero((column.values < usual[0]) | (column.values > usual[-1]))
    far, first = np.unique(column.values[rows], return_index=True)
    texts = [_shown(value) for value in far]
    places = [
        f"{text} (row {column.row_numbers[row]})"
        for text, row in zip(texts, rows[first], strict=True)
    ]
    in_all = f", in {len(rows):,} rows in all" if len(rows) > len(far) else ""
    yield (
        f"Column {column.name!r} runs from {_shown(usual[0])} to {_shown(usual[-1])}, but holds "
        f"{', '.join(places)}{in_all}. If that is a slip or a code, add "
        f"{missing_option(column, texts)} to leave it out."
    )


def _plainly_has_none(values: np.ndarray) -> bool:
    """Whether both extremes are close to the bulk of a sample, which spares a sort."""
    sample = np.unique(values[:: max(len(values) // SAMPLE, 1)])
    if len(sample := sample[np.isfinite(sample)]) <= 2 * MOST_IN_A_LONG_COLUMN:
        return False
    low, high = sample[[MOST_IN_A_LONG_COLUMN, -MOST_IN_A_LONG_COLUMN - 1]]
    least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    reach = FAR_FOR_A_CODE * (high - low)
    return bool(greatest - high < reach and low - least < reach and not least < 0 <= low)


def _shown(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def _count_far_out(ordered: np.ndarray) -> int:
    """How many of the last of some distinct values lie apart from those before them."""
    most = min(
        max(MOST_FAR_VALUES, len(ordered) // 200),
        MOST_IN_A_LONG_COLUMN,
        len(ordered) - FEWEST_USUAL_VALUES,
    )
    for count in range(min(most, len(ordered) // 3), 0, -1):
        usual, far = ordered[:-count], ordered[-count:]
        gap, limit = abs(far[0] - usual[-1]), float(FAR)
        if all(LIKE_A_CODE.fullmatch(_shown(value)) for value in far):
            only_negative = far[0] < 0 <= usual.min() and gap > 2 * np.median(abs(np.diff(usual)))
            limit = FAR_FOR_THE_ONLY_NEGATIVE if only_negative else FAR_FOR_A_CODE
        if gap > limit * abs(usual[-1] - usual[0]):
            return count
    return 0


def dominating_values(values: np.ndarray, column: Column, counts: np.ndarray) -> Iterator[str]:
    """Warn of extreme values of a numeric outcome, which may be computed from the column."""
    low, middle, high = np.quantile(
        values, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf"
    )
    far, squares = abs(values - middle) > FAR * (high - low), counts * (values - middle) ** 2
    share = squares[far].sum() / squares.sum()
    if high > low and share > DOMINANT and counts[far].sum() < 0.05 * counts.sum():
        yield (
            f"{column.describe(int(abs(values - middle).argmax()))}. Such far-out values, in "
            f"{far.sum():,} of {len(far):,} rows, make {share:.0%} of the outcome's spread, and "
            "can hide or fake a gap. If they are slips, placeholders or in other "
            "units, leave them out with --where."
        )
