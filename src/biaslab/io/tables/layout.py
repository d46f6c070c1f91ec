"""Where the table lies in a text file or a sheet: below any title, and above any footnotes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biaslab._core.errors import InputError, listing

from .spelling import DECIMAL, key

PADDING = ' \t\r\n\u00a0\ufeff"'
HEAD_ROWS, MOST_FOOTNOTES = 200, 40
FOOTNOTE = re.compile(
    r"(data )?(sources?|(foot)?notes?|n\.?b\.?|quelle|fuente) ?:|(generated|exported|printed) "
    r"|(\*+|#|†|‡|©|\(\w\)|\[\w]) ?\w+ |\(?\d+ (rows?|records?)\b|(grand )?totals?:?$",
    re.IGNORECASE,
)
Row = Sequence[str]


def header_rank(cells: Row, expected: Sequence[str]) -> tuple[int, int]:
    """The header is the row that names most of the expected columns, and then the fullest."""
    names = {key(cell.strip(" \"'")) for cell in cells} - {""}
    return sum(key(name) in names for name in expected), len(names)


class DataLikeness:
    """Tells which cells of a row would be at home among some rows of data."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._kinds = {(at, _kind(cell)) for row in rows for at, cell in enumerate(row)}

    def cells(self, row: Row) -> list[bool]:
        """For each filled cell, whether its column holds that text, or numbers if it is one."""
        return [(at, _kind(cell)) in self._kinds for at, cell in enumerate(row) if cell.strip()]


def _kind(cell: str) -> str:
    text = key(cell.strip(PADDING))
    return "0" if DECIMAL.fullmatch(text) else text


def require_header(path: Path, rows: Sequence[Row], expected: Sequence[str]) -> None:
    """Called when no row has an expected name: either those are wrong, or there are no names."""
    width = max(map(len, rows), default=0)
    full = [row for row in rows if len(row) == width and any(row)]
    if len(full) > 2 and 2 * sum(DataLikeness(full[1:]).cells(full[0])) > width:
        raise InputError(
            f"{path} seems to have no header: its first row is {listing(full[0], 6)}. Add a line "
            f"above it that names the columns, such as {listing(expected[:1])}."
        )


def count_footnotes(head: Sequence[Row], tail: Sequence[Row]) -> int:
    """How many of the `tail`, a table's last rows, are notes, a closing total or empty."""
    count, width = 0, len(head[0]) if head else 0
    for at in reversed(range(max(len(tail) - MOST_FOOTNOTES, 0), len(tail))):
        texts = list(dict.fromkeys(filter(None, (cell.strip(PADDING) for cell in tail[at]))))
        if texts:
            above = [row for row in (*head, *tail[:at]) if row != tail[at] and len(row) == width]
            # A row that is repeated, or starts as others do, is somebody's.
            if tail[at] in tail[:at] or DataLikeness(above).cells(tail[at])[:1] != [False]:
                break
            set_apart = any(not any(row) for row in tail[max(at - 5, 0) : at])
            is_prose = len(texts[0].split()) > 2 or (set_apart and len(texts[0]) > 3)
            alone = (len(texts) == 1 < width) or (set_apart and len(tail[at]) != width)
            if not (FOOTNOTE.match(texts[0]) or (is_prose and alone)):
                break
        count += 1
    return count


def data_rows(cells: pa.Table | pa.RecordBatch, names: Row) -> np.ndarray:
    """Which rows hold data: they are neither empty nor the header again."""

    def all_equal(texts: Row) -> np.ndarray:
        same = np.ones(cells.num_rows, bool)
        for column, text in zip(cells.columns, texts, strict=True):
            if same.any():
                same &= pc.equal(pc.utf8_trim(column, PADDING), text).to_numpy(False)
        return same

    return ~(all_equal([""] * len(names)) | all_equal(names))
