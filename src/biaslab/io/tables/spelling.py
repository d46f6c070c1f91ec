"""When two spellings are one name or one level, and which spellings mean a missing value."""

import csv
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from biaslab._core.errors import InputError, listing

MISSING = ("?", "NA", "N/A", "NaN", "NaT", "<NA>", "null", "(null)", "[null]", "<null>", r"\N")
# Elsewhere these are answers: no insurance, or no children.
MISSING_AMONG_MEASUREMENTS = (".", "None")
# What a spreadsheet writes for a formula that failed, in any of its languages.
ERROR_CELL = r"^(#[\pL¡¿][\pL/0_ ]*[!?]|#N/?[ABDV]( N/A)?|#NA|#GETTING_DATA|####+|Err:\d+)$"
NON_ANSWER = re.compile(
    r"\b(not (available|applicable|provided|stated|reported|specified|known|disclosed|recorded"
    r"|answered|given|listed|collected|asked|identified)|un(known|specified|disclosed|reported"
    r"|declared|stated|available|answered)|refus(ed|al)|declined?s?\b|missing|withheld"
    r"|(prefer|rather|cho?ose|wish)\w* not|(do|did) ?n.t (know|wish|want|answer|say|disclose)"
    r"|not self|not identify|opt(ed)?.?out"
    r"|no (answer|response|data|information))|^(n/?a|unk|blank|null|\(blank\)|\W+)$",
    re.IGNORECASE,
)
EMPTY = "(empty)"
# 1 and 1.0 are one level, but 01, 1.10 and 1,000 may be codes or thousands, and stay as typed.
WHOLE = re.compile(r"\+?(-?\d+)([.,]00?)?")
DECIMAL = re.compile(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)")
LEADING_ZERO = r"^0\d+$"


def key(level: object) -> str:
    """What two spellings of one name or level have in common."""
    text = unicodedata.normalize("NFC", " ".join(str(level).split()).casefold())
    whole = WHOLE.fullmatch(text)
    return whole[1] if whole else text


def as_number(level: object) -> float:
    text = key(level)
    return float(text.replace(",", ".")) if DECIMAL.fullmatch(text) else np.nan


def natural_order(text: str) -> tuple[float, str]:
    return as_number(text) if DECIMAL.fullmatch(text) else np.inf, text


def matching(wanted: object, levels: Sequence[str]) -> list[str]:
    """The level that is spelled like `wanted`, or else the only one of equal value, if any."""
    spelling, value = key(wanted), as_number(wanted)
    found = [level for level in levels if key(level) == spelling]
    found = found or [level for level in levels if as_number(level) == value]
    return found if len(found) == 1 else []


def find_level(wanted: object, levels: Sequence[str], where: str) -> str:
    if found := matching(wanted, levels):
        return found[0]
    raise unknown_level(wanted, levels, where)


def unknown_level(wanted: object, levels: Sequence[str], where: str) -> InputError:
    hint = ""
    if key(wanted) in map(key, MISSING):
        hint = " It counts as a missing value, unless you give your own list of those (--missing)."
    return InputError(
        f"The level {str(wanted)!r} does not occur in {where}, which has {listing(levels)}.{hint}"
    )


def split_list(text: str) -> list[str]:
    """The items between commas. One that holds a comma goes in double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) or [""]


def joined_list(items: Sequence[object]) -> str:
    """The inverse of `split_list`."""
    return ",".join(
        '"{}"'.format(text.replace('"', '""')) if "," in text or text.startswith('"') else text
        for text in map(str, items)
    )
