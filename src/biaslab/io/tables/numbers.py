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
    ambiguous: np.ndarray


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(False)


def evident_mark(cells: pa.Array) -> str | None:
    """The decimal mark under which more cells are numbers, if either."""
    lead = int(matches(cells, NUMBER["."]).sum()) - int(matches(cells, NUMBER[","]).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def parse_numbers(texts: pa.Array, file_mark: str | None) -> Numbers:
    """`file_mark` is the decimal mark of the rest of the file, as in `Column`."""
    if not matches(texts, r"\d").any():
        return Numbers(np.full(len(texts), np.nan), np.zeros(len(texts), bool))
    texts, currency_mark = _without_currency(pc.replace_substring(texts, "\u2212", "-"))
    mark = evident_mark(texts) or currency_mark or file_mark
    readable = matches(texts, NUMBER[mark or "."])
    ambiguous = np.zeros_like(readable) if mark else matches(texts, "," if mark is None else "[.,]")
    grouping = f"{SPACERS}|[{'.' if mark == ',' else ','}]"
    bare = pc.replace_substring_regex(pc.if_else(readable, texts, None), grouping, "")
    values = pc.cast(pc.replace_substring(bare, ",", "."), pa.float64()).to_numpy(False)
    return Numbers(values, ambiguous & readable)


def _without_currency(cells: pa.Array) -> tuple[pa.Array, str | None]:
    """Strip the commonest sign, so that amounts in any other currency stay unreadable."""
    signed = cells.filter(matches(cells, r"\p{Sc}"))
    found = pc.extract_regex(signed, SIGN_BESIDE_A_NUMBER).drop_null()
    if not len(found):
        return cells, None
    signs = pc.binary_join_element_wise(*found.flatten(), pa.scalar("|", found.type[0].type))
    before, after = signs.to_pandas().mode()[0].split("|")
    sign = rf"[ \x{{a0}}\x{{202f}}]*[{before or after}][ \x{{a0}}\x{{202f}}]*"
    bare = pc.replace_substring_regex(cells, sign, "", max_replacements=1)
    # Accountants put a debt in brackets, and write a currency sign and a dash for zero.
    bare = pc.if_else(pc.and_(pc.equal(bare, "-"), pc.not_equal(cells, "-")), "0", bare)
    debts_signed = pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")
    return debts_signed, "." if before and before in LEADS_A_DECIMAL_POINT else None
