"""One column's cells, read as numbers or as levels however they were typed."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from biaslab._core.errors import InputError, listing

MISSING = ("", "?", "NA", "N/A", "NaN", "null")
EMPTY = "(empty)"
SPACERS = "[ '\u2019\u00a0\u202f]"
# A number with each decimal mark, its thousands set off by the other mark or by a spacer.
NUMBER = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}(([{other}]|{SPACERS})\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
# 1 and 1.0 are one level, but 01, 1.10 and 1,000 may be codes or thousands, and stay as typed.
WHOLE = re.compile(r"\+?(-?\d+)([.,]00?)?")
DECIMAL = re.compile(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)")
AMOUNT = re.compile(r"[(+\-<>~$€£¥ ]*\d[\d.,' ]*[$€£¥% )]*$")


def key(level: object) -> str:
    """What two spellings of one name or level have in common."""
    text = unicodedata.normalize("NFC", " ".join(str(level).split()).casefold())
    whole = WHOLE.fullmatch(text)
    return whole[1] if whole else text


def _as_number(level: object) -> float:
    text = key(level)
    return float(text.replace(",", ".")) if DECIMAL.fullmatch(text) else np.nan


def _natural_order(text: str) -> tuple[float, str]:
    return _as_number(text) if DECIMAL.fullmatch(text) else np.inf, text


def matching(wanted: object, levels: Sequence[str]) -> list[str]:
    """The level that is spelled like `wanted`, or else the only one of equal value, if any."""
    found = [level for level in levels if key(level) == key(wanted)]
    found = found or [level for level in levels if _as_number(level) == _as_number(wanted)]
    return found if len(found) == 1 else []


@functools.cache
def _numeric_tokens(tokens: tuple[str, ...]) -> list[float]:
    """Missing-value codes such as -99."""
    return [code for code in map(_as_number, tokens) if not np.isnan(code)]


def decimal_marks(cells: pa.Array) -> dict[str, Any]:
    """For each decimal mark, which cells can be read as numbers with it."""
    return {
        mark: pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(False)
        for mark, pattern in NUMBER.items()
    }


def evident_mark(readable: dict[str, Any]) -> str | None:
    """The decimal mark under which more cells are numbers, if either."""
    lead = int(readable["."].sum()) - int(readable[","].sum())
    return None if lead == 0 else "." if lead > 0 else ","


@dataclass(frozen=True)
class Column:
    """A column of a table.

    `row_numbers` are as a person would count them in the source. `mark` is the decimal mark of
    the rest of the file: "" if the file gives reason to doubt a point, None if it gives no sign.
    """

    name: str
    cells: pa.Array | pa.ChunkedArray
    row_numbers: Sequence[int] | np.ndarray
    missing_tokens: Sequence[str] = MISSING
    mark: str | None = None

    @functools.cached_property
    def typed(self) -> bool:
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        return any(test(self.cells.type) for test in tests)

    @property
    def is_categorical(self) -> bool:
        """Whether the source declares that the column holds levels."""
        return pa.types.is_dictionary(self.cells.type)

    @property
    def is_date(self) -> bool:
        return pa.types.is_timestamp(self.cells.type) or pa.types.is_date(self.cells.type)

    @functools.cached_property
    def _text(self) -> Any:
        cells = self.cells
        if self.is_categorical:  # Arrow cannot decode Polars's kind of strings in one step
            cells = cells.cast(pa.dictionary(cells.type.index_type, pa.large_string()))
        return pc.utf8_trim(cells.cast(pa.large_string()), ' \t\r\n\u00a0\u200b"')

    @functools.cached_property
    def _blank(self) -> np.ndarray:
        """Nulls, and cells that are spelled like a missing-value token."""
        if self.typed:
            return np.isnan(self._values)
        tokens = pa.array([token.strip().lower() for token in ("", *self.missing_tokens)])
        return pc.is_in(pc.utf8_lower(self._text).fill_null(""), tokens).to_numpy(False)

    @functools.cached_property
    def missing(self) -> np.ndarray:
        found = self._blank
        for code in _numeric_tokens(tuple(self.missing_tokens)):
            found = found | (self._values == code)
        return found

    def tokens_in(self, rows: np.ndarray) -> dict[str, int]:
        """How often each missing-value token occurs in the chosen rows."""
        cells = self._text.filter(self.missing & rows).fill_null("").to_pandas()
        return (
            cells.replace({"": EMPTY, **({"nan": EMPTY} if self.typed else {})})
            .value_counts()
            .to_dict()
        )

    def describe(self, row: int) -> str:
        cell = self.cells[row].as_py()
        shown = "is empty or NaN" if cell in (None, "") else f"holds {cell!r:.60}"
        return f"Column {self.name!r}, row {self.row_numbers[row]}, {shown}"

    def require(self, valid: np.ndarray, rule: str) -> None:
        if not valid.all():
            others = int((~valid).sum()) - 1
            more = f" (and {others:,} more like it)" if others else ""
            raise InputError(f"{self.describe(int(valid.argmin()))}{more}: {rule}.")

    @functools.cached_property
    def _parsed(self) -> np.ndarray:
        """The cells as numbers, NaN where missing or unreadable."""
        return np.where(self.missing, np.nan, self._values) if self.missing.any() else self._values

    @functools.cached_property
    def _values(self) -> np.ndarray:
        """The same, with missing-value codes such as -99 still in place."""
        if self.typed:
            values = self.cells.to_numpy(zero_copy_only=False)
            return values if values.dtype == np.float32 else values.astype(float, copy=False)
        text = pc.if_else(self._blank, None, self._text) if self._blank.any() else self._text
        if self.mark in (None, "."):
            try:
                pc.cast(text[:16], pa.float64())  # a cast that fails is slow, so fail on a few
                return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                pass
        encoded = pa.chunked_array(text).combine_chunks().dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()
        distinct = pc.replace_substring(encoded.dictionary, "\u2212", "-")
        readable = decimal_marks(distinct)
        mark = evident_mark(readable) or self.mark
        if not mark:
            doubtful = pc.match_substring_regex(distinct, "," if mark is None else "[.,]")
            self.require(
                ~np.append(doubtful.to_numpy(False) & readable["."], False)[codes],
                "it may mark decimals or thousands. Save the file without thousands separators, "
                "with decimal points, and with commas between the columns",
            )
        mark = mark or "."
        grouping = f"{SPACERS}|[{',' if mark == '.' else '.'}]"
        bare = pc.replace_substring_regex(pc.if_else(readable[mark], distinct, None), grouping, "")
        values = pc.cast(pc.replace_substring(bare, ",", "."), pa.float64()).to_numpy(False)
        return np.append(values, np.nan)[codes]

    def numbers(self, advice: str = "") -> np.ndarray:
        """Finite numbers, with NaN for missing cells. True and False count as 1 and 0."""
        if not self.typed and self.is_boolean:
            return np.where(self.missing, np.nan, self.among(self.spelled(True)))
        self.require(np.isfinite(self._parsed) | self.missing, f"it is not a finite number{advice}")
        return self._parsed

    @functools.cached_property
    def is_numeric(self) -> bool:
        """Whether the column is meant as numbers, even if some cells are not."""
        if self.typed:
            return not pa.types.is_boolean(self.cells.type)
        if 2 * np.isfinite(self._parsed).sum() > (~self.missing).sum():
            return True
        levels = self.levels.categories
        amounts = sum(bool(AMOUNT.match(level)) for level in levels.tolist())
        return amounts >= 10 and 2 * amounts > len(levels)

    @property
    def has_words(self) -> bool:
        return not self.typed and bool(self.words.any())

    @property
    def words(self) -> np.ndarray:
        """Which cells are neither numbers nor missing."""
        return np.isnan(self._parsed) & ~self.missing

    @property
    def is_boolean(self) -> bool:
        if self.typed:
            return pa.types.is_boolean(self.cells.type)
        return not self.is_numeric and set(map(key, self.levels.categories)) <= {"true", "false"}

    @functools.cached_property
    def levels(self) -> pd.Categorical:
        """The cells as levels, each under its commonest spelling, in declared or natural order."""
        source = self.cells if self.typed else self._text
        codes, distinct = pd.factorize(pd.arrays.ArrowExtensionArray(source))
        codes[self.missing] = -1
        spellings = [
            str(int(value)) if isinstance(value, np.floating) and value.is_integer() else str(value)
            for value in distinct.to_numpy()
        ]
        counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
        keys, commonest = list(map(key, spellings)), dict[str, str]()
        for index in np.argsort(counts, kind="stable")[::-1][: np.count_nonzero(counts)]:
            commonest.setdefault(keys[index], " ".join(spellings[index].split()))
        ranked = self.is_categorical and self.cells.type.ordered
        if ranked:
            chunks = getattr(self.cells, "chunks", [self.cells])
            declared = [level for chunk in chunks for level in chunk.dictionary.to_pylist()]
            ordered = [item for item in dict.fromkeys(map(key, declared)) if item in commonest]
        else:
            ordered = sorted(commonest, key=_natural_order)
        position = {item: index for index, item in enumerate(ordered)}
        recode = np.array([*(position.get(item, -1) for item in keys), -1])
        names = pd.Index([commonest[item] for item in ordered], dtype="str")
        return pd.Categorical.from_codes(recode[codes], names, ranked)

    def spelled(self, *wanted: object) -> list[str]:
        """The column's own spellings of those wanted levels that occur in it."""
        levels = self.levels.categories.tolist()
        return [level for item in wanted for level in matching(item, levels)]

    def level(self, wanted: object) -> str:
        return find_level(wanted, self.levels.categories, f"column {self.name!r}")

    def among(self, levels: Iterable[str]) -> np.ndarray:
        return np.append(self.levels.categories.isin(list(levels)), False)[self.levels.codes]


def find_level(wanted: object, levels: Sequence[str], where: str) -> str:
    if found := matching(wanted, levels):
        return found[0]
    hint = ""
    if str(wanted).strip() and key(wanted) in map(key, MISSING):
        hint = " It counts as a missing value, unless you give your own list of those (--missing)."
    raise InputError(
        f"The level {str(wanted)!r} does not occur in {where}, which has {listing(levels)}.{hint}"
    )
