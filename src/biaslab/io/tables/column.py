"""One column's cells, read as numbers, dates or levels however they were typed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from biaslab._core.errors import InputError

from . import dates, spelling
from .numbers import matches, parse_numbers
from .spelling import EMPTY, MISSING, key

AMOUNT = re.compile(r"[(+\-<>~$€£¥ ]*\d[\d.,' ]*[$€£¥% )]*$")
FEWEST_MEASURED_VALUES = 10
EXACT_IN_A_FLOAT = 2**53
Cells: TypeAlias = pa.Array | pa.ChunkedArray
Reading = TypeVar("Reading")


class Spellings(NamedTuple):
    """A column's different cells as trimmed text, and each row's place among them, or -1."""

    codes: np.ndarray
    distinct: pa.Array

    def by_row(self, by_spelling: ArrayLike, if_null: ArrayLike) -> np.ndarray:
        return np.append(by_spelling, if_null)[self.codes]


def _decoded(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim(_decoded(cells).cast(pa.large_string()), ' \t\r\n\u00a0\u200b"')


def _of_the_whole(read: Callable[["Column"], Reading]) -> cached_property[Reading]:
    """A reading that is made once, of the whole column, so that choosing rows cannot change it."""

    def sliced(column: "Column") -> Reading:
        if column.part_of is None:
            return read(column)
        whole, rows = column.part_of
        found = getattr(whole, read.__name__)
        return cast(Reading, found if np.isscalar(found) else found[rows])

    return cached_property(sliced)


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table.

    `row_numbers` are as a person would count them in the source. `mark` is the decimal mark of
    the rest of the file: "" if the file gives reason to doubt a point, None if it gives no sign.
    `labels` are a statistical package's names for codes, by the code's `key`.
    """

    name: str
    cells: Cells
    row_numbers: np.ndarray
    missing_tokens: Sequence[str] = MISSING
    mark: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    part_of: tuple["Column", np.ndarray] | None = None

    def take(self, rows: np.ndarray) -> "Column":
        """The rows of a mask. Its levels remain those of the whole."""
        if rows.all():
            return self
        places = np.flatnonzero(rows)  # which slices several times as fast as a mask
        cells, numbers = self.cells.filter(rows), self.row_numbers[places]
        return replace(self, cells=cells, row_numbers=numbers, part_of=(self, places))

    def describe(self, row: int) -> str:
        cell = self.cells[row].as_py()
        shown = "is empty or NaN" if cell in (None, "") else f"holds {cell!r:.60}"
        return f"Column {self.name!r}, row {self.row_numbers[row]}, {shown}"

    def require(self, valid: np.ndarray, rule: str) -> None:
        if not valid.all():
            others = int((~valid).sum()) - 1
            more = f" (and {others:,} more like it)" if others else ""
            raise InputError(f"{self.describe(int(valid.argmin()))}{more}: {rule}.")

    @cached_property
    def typed(self) -> bool:
        """Whether the source stores numbers or truth values, and not their spelling."""
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        return any(test(self.cells.type) for test in tests)

    @property
    def is_categorical(self) -> bool:
        """Whether the source declares that the column holds levels."""
        return pa.types.is_dictionary(self.cells.type)

    @cached_property
    def text(self) -> Cells:
        return _trimmed(self.cells)

    @cached_property
    def _spellings(self) -> Spellings:
        cells = self.cells.cast(pa.bool_()) if self.cells.type == pa.null() else self.cells
        encoded = pa.chunked_array(_decoded(cells)).dictionary_encode().combine_chunks()
        texts = encoded.dictionary
        if pa.types.is_floating(texts.type):
            numbers = texts.to_numpy(False)
            texts = pa.array([str(int(x)) if x.is_integer() else str(x) for x in numbers])
        return Spellings(encoded.indices.fill_null(-1).to_numpy(), _trimmed(texts))

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        """The quick reading of a column that holds nothing but numbers and missing tokens."""
        if (
            self.mark not in (None, ".")
            or "string" not in str(self.cells.type)
            or self.is_categorical
        ):
            return None
        tokens = pa.array(["", *self.missing_tokens], self.cells.type)
        try:
            # A cast that fails is slow, so a few cells are tried first.
            for cells in (self.cells[:64], self.cells):
                numbers = pc.if_else(pc.is_in(cells, tokens), None, cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return None if pc.any(pc.is_nan(numbers)).as_py() else numbers.to_numpy(False)

    # Missing values

    @_of_the_whole
    def empty(self) -> np.ndarray:
        if self.typed:
            return np.isnan(self._values)
        return self._spellings.by_row(pc.equal(self._spellings.distinct, ""), True)

    @cached_property
    def _tokens(self) -> list[str]:
        given = set(map(key, self.missing_tokens))
        codes = [code for code, label in self.labels.items() if key(label) in given]
        return [token.strip().lower() for token in ("", *self.missing_tokens, *codes)]

    def _are_missing(self, texts: pa.Array) -> np.ndarray:
        listed = pc.is_in(pc.utf8_lower(texts), pa.array(self._tokens)).to_numpy(False)
        # Compiling that pattern costs more than the rest of a small column's reading.
        suspect = any(pc.any(pc.starts_with(texts, start)).as_py() for start in ("#", "Err:"))
        return listed | matches(texts, spelling.ERROR_CELL) if suspect else listed

    @_of_the_whole
    def missing(self) -> np.ndarray:
        if self.typed or self._plain_numbers is not None:
            found = np.isnan(self._values)
        else:
            texts = self._spellings.distinct
            spelled = self._are_missing(texts)
            marks = pc.is_in(texts, pa.array(spelling.MISSING_AMONG_MEASUREMENTS)).to_numpy(False)
            if marks.any() and {*MISSING} <= {*self.missing_tokens}:
                measured = np.unique(self._values[np.isfinite(self._values)])
                spelled |= marks & (len(measured) > FEWEST_MEASURED_VALUES)
            found = self._spellings.by_row(spelled, True)
        codes = [code for code in map(spelling.as_number, self._tokens) if not np.isnan(code)]
        return (
            found | np.isin(self._values, np.array(codes, self._values.dtype)) if codes else found
        )

    def tokens_in(self, rows: np.ndarray) -> dict[str, int]:
        """How often each missing-value token occurs in the chosen rows."""
        if not (chosen := self.missing & rows).any():
            return {}
        tokens = _trimmed(self.cells.filter(chosen)).fill_null("").to_pandas()
        empty = ["", "nan"] if self.typed else [""]
        return tokens.replace(empty, EMPTY).value_counts().to_dict()

    # Numbers

    @_of_the_whole
    def _values(self) -> np.ndarray:
        """NaN where unreadable, with missing-value codes such as -99 still in place."""
        if self.typed:
            values = self.cells.to_numpy(zero_copy_only=False)
            return values if values.dtype == np.float32 else values.astype(float, copy=False)
        if self._plain_numbers is not None:
            return self._plain_numbers
        texts = self._spellings.distinct
        values, ambiguous = parse_numbers(
            pc.if_else(self._are_missing(texts), None, texts), self.mark
        )
        self.require(
            ~self._spellings.by_row(ambiguous, False),
            "it may mark decimals or thousands. Save the file without thousands separators, "
            "with decimal points, and with commas between the columns",
        )
        return self._spellings.by_row(values, np.nan)

    @cached_property
    def values(self) -> np.ndarray:
        """The cells as numbers, NaN where missing or unreadable. True and False are 1 and 0."""
        if not self.typed and self.is_boolean:
            return np.where(self.missing, np.nan, self.among(self.spelled(True)))
        return np.where(self.missing, np.nan, self._values) if self.missing.any() else self._values

    @cached_property
    def words(self) -> np.ndarray:
        """Which cells are neither finite numbers nor missing."""
        return ~(np.isfinite(self.values) | self.missing)

    def numbers(self) -> np.ndarray:
        """Finite numbers, with NaN for missing cells."""
        self.require(~self.words, "it is not a finite number")
        return self.values

    @cached_property
    def exact_values(self) -> np.ndarray:
        """`values`, but with Python's integers for those that a float would round."""
        large = (abs(self.values) >= EXACT_IN_A_FLOAT) & ~self.words
        if not large.any():
            return self.values
        large &= matches(self.text, r"^[+-]?\d+$")
        exact = self.values.astype(object)
        exact[large] = list(map(int, self.text.filter(large).to_pylist()))
        return exact

    @_of_the_whole
    def is_numeric(self) -> bool:
        """Whether the column is meant as numbers, even if some cells are not."""
        if self.typed:
            return not pa.types.is_boolean(self.cells.type)
        if 2 * (np.isfinite(self._values) & ~self.missing).sum() > (~self.missing).sum():
            return True
        levels = self.levels.categories
        amounts = sum(bool(AMOUNT.match(level)) for level in levels.tolist())
        return amounts >= FEWEST_MEASURED_VALUES and 2 * amounts > len(levels) and not self.is_date

    @_of_the_whole
    def is_boolean(self) -> bool:
        if self.typed:
            return pa.types.is_boolean(self.cells.type)
        return not self.is_numeric and set(map(key, self.levels.categories)) <= {"true", "false"}

    @_of_the_whole
    def has_leading_zeros(self) -> bool:
        if self.typed:
            return False
        return bool(matches(self._spellings.distinct, spelling.LEADING_ZERO).any())

    def matching(self, pattern: str) -> np.ndarray:
        """Which cells are text that matches a pattern."""
        if self.typed or self._plain_numbers is not None:
            return np.zeros(len(self.cells), bool)
        return self._spellings.by_row(matches(self._spellings.distinct, pattern), False)

    # Dates and times

    def mostly(self, pattern: str) -> bool:
        """Whether most of the first cells that are filled match a pattern."""
        sample = _trimmed(self.cells.take(np.flatnonzero(~self.missing)[:200]))
        return 2 * matches(sample, pattern).sum() > len(sample)

    @_of_the_whole
    def is_date(self) -> bool:
        """Whether the column holds dates or times, typed or spelled out."""
        return not self.typed and self.mostly(dates.LIKE_A_DATE)

    @_of_the_whole
    def clock_times(self) -> np.ndarray:
        """The cells as their own clocks showed, NaT where missing or unreadable."""
        return self._dates(in_utc=False)

    @_of_the_whole
    def utc_times(self) -> np.ndarray:
        return self._dates(in_utc=True)

    def _dates(self, in_utc: bool) -> np.ndarray:
        parsed = dates.parse_dates(self._spellings.distinct.to_pandas(), in_utc)
        unknown = np.datetime64("NaT", "us")
        return np.where(self.missing, unknown, self._spellings.by_row(parsed, unknown))

    # Levels

    @property
    def ranking(self) -> list[str]:
        """The levels from lowest to highest, where the source declares an order."""
        if not (self.is_categorical and self.cells.type.ordered):
            return []
        chunks = getattr(self.cells, "chunks", [self.cells])
        declared = (level for chunk in chunks for level in chunk.dictionary.to_pylist())
        return list(dict.fromkeys(map(key, declared)))

    @_of_the_whole
    def levels(self) -> pd.Categorical:
        """The cells as levels, each under its commonest spelling, in declared or natural order."""
        codes = np.where(self.missing, -1, self._spellings.codes)
        spellings = self._spellings.distinct.to_pylist()
        if self.typed and self.is_boolean:
            spellings = [text.capitalize() for text in spellings]
        if self.labels:
            spellings = [self.labels.get(key(code), code) for code in spellings]
        counts = np.bincount(codes + 1, minlength=len(spellings) + 1)[1:]
        keys, commonest = list(map(key, spellings)), dict[str, str]()
        for index in np.argsort(counts, kind="stable")[::-1][: np.count_nonzero(counts)]:
            commonest.setdefault(keys[index], " ".join(spellings[index].split()))
        ranked = [item for item in self.ranking if item in commonest]
        ordered = ranked or sorted(commonest, key=spelling.natural_order)
        position = {item: index for index, item in enumerate(ordered)}
        recode = np.array([*(position.get(item, -1) for item in keys), -1])
        names = pd.Index([commonest[item] for item in ordered], dtype="str")
        return pd.Categorical.from_codes(recode[codes], names, bool(ranked))

    @cached_property
    def level_by_key(self) -> dict[str, str]:
        """A labelled level is found by its code as well."""
        named = {key(level): level for level in self.levels.categories.tolist()}
        coded = {code: named[key(text)] for code, text in self.labels.items() if key(text) in named}
        return coded | named

    def spelled(self, *wanted: object) -> list[str]:
        """The column's own spellings of those wanted levels that occur in it."""
        found = []
        for item in wanted:
            level = self.level_by_key.get(key(item))
            found += [level] if level else spelling.matching(item, self.levels.categories.tolist())
        return found

    def level(self, wanted: object) -> str:
        if found := self.spelled(wanted):
            return found[0]
        raise spelling.unknown_level(wanted, self.levels.categories, f"column {self.name!r}")

    def among(self, levels: Iterable[str]) -> np.ndarray:
        return np.append(self.levels.categories.isin(list(levels)), False)[self.levels.codes]
