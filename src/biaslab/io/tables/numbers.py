"""Text as numbers, with either decimal mark, thousands separators and one currency sign."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPACERS = "[ '\u2019\u00a0\u202f]"
# A number with each decimal mark, its thousands set off by the other mark or by a spacer.
NUMBER = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}(([{other}]|{SPACERS})\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
SIGN_BESIDE_A_NUMBER = r"^[-+(]?(?P<before>\p{Sc})|\d[ \x{a0}\x{202f}]*(?P<after>\p{Sc})\)?$"
LEADS_A_DECIMAL_POINT = "$£¥₹"


class Numbers(NamedTuple):
    """`values` are NaN where unreadable. An `ambiguous` cell may mark decimals or thousands."""

    values: np.ndarray
    ambiguous: np.ndarray | None = None


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(False)


def evident_mark(cells: pa.Array) -> str | None:
    """The decimal mark under which more cells are numbers, if either."""
    lead = int(matches(cells, NUMBER["."]).sum()) - int(matches(cells, NUMBER[","]).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def parse_numbers(text: pa.Array | pa.ChunkedArray, file_mark: str | None) -> Numbers:
    """`file_mark` is the decimal mark of the rest of the file, as in `Column`."""
    if file_mark in (None, "."):
        try:
            pc.cast(text[:16], pa.float64())  # a cast that fails is slow, so fail on a few
            return Numbers(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            pass
    encoded = pa.chunked_array(text).combine_chunks().dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy()
    distinct, currency_mark = _without_currency(
        pc.replace_substring(encoded.dictionary, "\u2212", "-")
    )
    mark, ambiguous = evident_mark(distinct) or currency_mark or file_mark, None
    readable = matches(distinct, NUMBER[mark or "."])
    if not mark:
        doubtful = readable & matches(distinct, "," if mark is None else "[.,]")
        ambiguous = np.append(doubtful, False)[codes]
    grouping = f"{SPACERS}|[{'.' if mark == ',' else ','}]"
    bare = pc.replace_substring_regex(pc.if_else(readable, distinct, None), grouping, "")
    values = pc.cast(pc.replace_substring(bare, ",", "."), pa.float64()).to_numpy(False)
    return Numbers(np.append(values, np.nan)[codes], ambiguous)


def _without_currency(cells: pa.Array) -> tuple[pa.Array, str | None]:
    """Strip the commonest sign, so that amounts in any other currency stay unreadable."""
    found = pc.extract_regex(cells, SIGN_BESIDE_A_NUMBER).drop_null()
    if not len(found):
        return cells, None
    before, after = found.to_pandas().map(lambda signs: tuple(signs.values())).mode()[0]
    sign = rf"[ \x{{a0}}\x{{202f}}]*[{before or after}][ \x{{a0}}\x{{202f}}]*"
    bare = pc.replace_substring_regex(cells, sign, "", max_replacements=1)
    debts_signed = pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")
    return debts_signed, "." if before and before in LEADS_A_DECIMAL_POINT else None
