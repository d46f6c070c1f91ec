"""Text as dates and times. Neither a century nor the order of day and month is guessed."""

import pandas as pd

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_FIRST = r"\d{4}(?:[-/]\d\d?$|[-/.]\d\d?[-/.]\d\d?(?:$|[ T]))"
YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}),?"
WITH_MONTH_NAME = rf"(?:\d\d?[ -]?{MONTH}[ ,-]*|{MONTH}(?: \d\d?,?)?[ -])\d{{4}}"
SHORT_YEAR = rf"\d\d?[-/.](?:\d\d?|{MONTH})[-/.]\d\d(?:$| )"
TIME_OF_DAY = r"\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m)?$"
UNAMBIGUOUS = f"(?i)^(?:{YEAR_FIRST}|{WITH_MONTH_NAME}|{TIME_OF_DAY})"
LIKE_A_DATE = f"{UNAMBIGUOUS}|^(?:{YEAR_LAST.replace('(', '(?:')}|{SHORT_YEAR})"
ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
ZONED = rf":[\d.]+{ZONE}"
DAY_OF_TIMES = "1970-01-01 "


def parse_dates(texts: pd.Series, in_utc: bool = False) -> pd.Series:
    """NaT where unreadable. Times are as their clocks showed, unless `in_utc`."""
    texts = texts.astype("string")  # before pandas 3, text may be held as any objects
    if not in_utc:
        texts = texts.str.replace(rf"(:[\d.]+){ZONE}", r"\1", regex=True)
    if (year_last := texts.str.match(YEAR_LAST, na=False)).any():
        first, second = (texts[year_last].str.extract(YEAR_LAST)[at].astype(int) for at in (0, 1))
        if (first > 12).any() != (second > 12).any() or first.equals(second):
            order = r"\3-\2-\1" if (first > 12).any() else r"\3-\1-\2"
            texts = texts.str.replace(f"^{YEAR_LAST}", order, regex=True)
    texts = texts.where(texts.str.contains(UNAMBIGUOUS + r"|^\d{8}$", na=False))
    texts = texts.mask(texts.str.match(TIME_OF_DAY, case=False, na=False), DAY_OF_TIMES + texts)

    def parsed(some: pd.Series, form: str) -> pd.Series:
        found = pd.to_datetime(some, format=form, errors="coerce", utc=True)
        return found.dt.tz_localize(None).dt.as_unit("us")

    in_words = texts.str.contains(f"(?i){MONTH}|[ap]m", na=False)
    return parsed(texts.mask(in_words), "ISO8601").fillna(parsed(texts[in_words], "mixed"))
