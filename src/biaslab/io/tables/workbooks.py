"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from biaslab._core.errors import InputError, listing

from . import layout
from .layout import HEAD_ROWS, PADDING
from .spelling import find_level
from .table import Loaded, Table


def workbook_table(
    path: Path, content: Path | io.BytesIO, expected: Sequence[str], sheet: str | None
) -> Table:
    """The one sheet that has the expected columns."""
    try:
        with CalamineWorkbook.from_object(content) as book:
            titles = book.sheet_names
            if sheet is not None:
                titles = [find_level(sheet, titles, f"the sheets of {path}")]
            sheets = {title: _unmerged(book, title, path) for title in titles}
    except CalamineError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error

    ranks = {
        title: [layout.header_rank(row, expected) for row in _as_text(rows[:HEAD_ROWS])]
        for title, rows in sheets.items()
        if rows
    }
    if not ranks:
        raise InputError(f"The table is empty: {path} holds nothing.")
    most = max(max(lines)[0] for lines in ranks.values())
    title, *others = [title for title, lines in ranks.items() if max(lines)[0] == most]
    if others and most:
        raise InputError(f"Choose one of the sheets {listing([title, *others])} (--sheet).")
    top = ranks[title].index(max(ranks[title]))
    header, *rows = _as_text(sheets[title][top:])
    if not most:
        layout.require_header(path, [header, *rows[:HEAD_ROWS]], expected)
    names = [cell.strip(PADDING) for cell in header]
    end = len(rows) - layout.count_footnotes(rows[:HEAD_ROWS], rows[-HEAD_ROWS:])
    footnotes = [" ".join(dict.fromkeys(filter(None, row))) for row in rows[end:] if any(row)]

    def load(positions: list[int]) -> Loaded:
        texts = [pa.array([row[at] for row in rows[:end]], pa.string()) for at in range(len(names))]
        kept = layout.data_rows(pa.table(texts, names), names)
        return Loaded([texts[at].filter(kept) for at in positions], top + 2 + np.flatnonzero(kept))

    return Table(names, end, load, footnotes=footnotes)


def _unmerged(book: CalamineWorkbook, title: str, path: Path) -> Sequence[Sequence[object]]:
    """A sheet's rows, with a merged cell's value in every place that it covers."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=path.suffix.lower() != ".ods")
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1]:
            for at in range(left, min(right + 1, len(row))):
                row[at] = rows[top][left]
    return rows


def _as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [
        [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]
        for row in rows
    ]
