"""Finding the table in a text file or a spreadsheet, below any title and between empty rows."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from biaslab._core.errors import InputError, listing
from biaslab._core.resources import require_memory

from .cells import decimal_marks, evident_mark, find_level, key

SEPARATORS = ",;\t|"
PADDING = ' \t\r\n\u00a0\ufeff"'
HEAD_LINES = 200
HEAD_BYTES = 2**20


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        if path.is_dir() or not path.exists():
            raise InputError(f"Cannot read {path}: there is no such file.")
        yield
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200].rstrip('.')}.") from error


def _header_rank(cells: Sequence[str], expected: Sequence[str]) -> tuple[int, int]:
    """The header is the row that names most of the expected columns, and then the fullest."""
    names = {key(cell.strip(" \"'")) for cell in cells} - {""}
    return sum(key(name) in names for name in expected), len(names)


def _without_blank_rows(cells: Any, positions: list[int], names: list[str]) -> tuple[Any, Any]:
    """The wanted columns, and which rows hold data: they are neither empty nor the header."""

    def all_equal(texts: Sequence[str]) -> np.ndarray:
        same = np.ones(cells.num_rows, bool)
        for column, text in zip(cells.columns, texts, strict=True):
            if same.any():
                same &= pc.equal(pc.utf8_trim(column, PADDING), text).to_numpy(False)
        return same

    kept = ~(all_equal([""] * len(names)) | all_equal(names))
    return cells.select(positions).filter(kept), kept


def delimited(path: Path, expected: Sequence[str]) -> tuple[Any, ...]:
    """The arguments of a `Table` for a CSV or TSV file."""
    require_memory(3 * path.stat().st_size, f"Reading {path}", "Convert it to Parquet.")
    with path.open("rb") as file:
        data = file.read()
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    head = data[:HEAD_BYTES].decode(match.encoding, "ignore").lstrip("\ufeff") if match else "\0"
    if match is None or "\0" in head:
        raise InputError(f"Cannot read {path}: it is not text in UTF-8, UTF-16 or Windows-1252.")
    if not head.strip():
        raise InputError(f"The table is empty: {path} holds nothing.")
    encoding = match.encoding

    lines = re.split(r"\r\n|\r|\n", head, maxsplit=HEAD_LINES)[:HEAD_LINES]
    ranks = [_header_rank(re.split(f"[{SEPARATORS}]", line), expected) for line in lines]
    top = ranks.index(max(ranks)) if max(ranks)[0] else next(i for i, r in enumerate(ranks) if r[1])
    separator = _separator(lines[top:])
    reader = csv.reader((f"{line}\n" for line in lines[top:]), delimiter=separator)
    header = [name.strip(PADDING) for name in next(reader)]
    skipped_lines, rows = top + reader.line_num, [row for row in reader if any(row)]
    names = _as_wide_as(rows, header)
    line_count = (data.count(b"\n") or data.count(b"\r")) + (data[-1] not in b"\r\n")
    sample = pa.array([cell.strip() for row in rows for cell in row], pa.string())
    # Where semicolons part the columns, the decimal mark is often a comma.
    mark = evident_mark(decimal_marks(sample)) or ("" if separator == ";" else None)

    def load(positions: list[int]) -> tuple[list[Any], Any]:
        blank: list[int] = []
        ragged: list[Any] = []

        def irregular(row: Any) -> str:
            ragged.extend([row] if row.text.strip(f' \t"{separator}') and not ragged else [])
            blank.append(row.number)
            return "skip"

        columns = [str(position) for position in range(len(names))]
        batches = pyarrow.csv.open_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or irregular rows would come without their line numbers
                block_size=2**24,
                skip_rows=skipped_lines,
                column_names=columns,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
        parts = [_without_blank_rows(batch, positions, names) for batch in batches]
        if skipped_lines + len(blank) + sum(len(kept) for _, kept in parts) < line_count:
            _require_closed_quotes(path, data.decode(encoding), separator, skipped_lines)
        if ragged:
            padded = f'{separator} "' in ragged[0].text
            raise InputError(
                f"Line {ragged[0].number} of {path} has {ragged[0].actual_columns} cells, where "
                f"the header has {len(names)}: {ragged[0].text[:80]!r}."
                + " Remove the space before each opening quote."
                * padded
            )
        if not parts:
            return [], []
        kept = np.concatenate([kept for _, kept in parts])
        numbers = np.arange(len(kept) + len(blank), dtype=np.int32) + skipped_lines + 1
        numbers = np.delete(numbers, np.array(blank, int) - skipped_lines - 1)
        return pa.Table.from_batches([cells for cells, _ in parts]).columns, numbers[kept]

    has_rows = any(line.strip() for line in lines[skipped_lines:])
    return names, line_count, load if has_rows else lambda _: ([], []), mark


def _as_wide_as(rows: list[list[str]], header: list[str]) -> list[str]:
    """Allow for a separator that ends the header alone, or every row but not the header."""
    width = len(rows[0]) if rows else len(header)
    spare = header[width:] + [cell.strip() for row in rows for cell in row[len(header) :]]
    alike = all(len(row) == width for row in rows[:-1])
    return [*header, *[""] * width][:width] if alike and not any(spare) else header


def _require_closed_quotes(path: Path, text: str, separator: str, skipped_lines: int) -> None:
    """Some cell spans lines. Arrow would let a stray quote swallow the rows below it."""
    lines = itertools.islice(io.StringIO(text, newline=""), skipped_lines, None)
    reader, done = csv.reader(lines, delimiter=separator, strict=True), 0
    while True:
        try:
            next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > done + 1:
                raise InputError(
                    f"Line {skipped_lines + done + 1} of {path} opens a quote that is not closed."
                ) from None
        done = reader.line_num


def _separator(lines: list[str]) -> str:
    offered = [separator for separator in SEPARATORS if separator in lines[0]]
    if len(offered) < 2:
        return offered[0] if offered else ","
    import clevercsv

    sample = "\n".join([line for line in lines if line.strip()][:30])
    dialect = clevercsv.Detector().detect(sample, delimiters=offered)
    if not (dialect and dialect.delimiter):
        raise InputError(f"Cannot tell which of {listing(offered)} separates the columns.")
    return dialect.delimiter


def spreadsheet(path: Path, expected: Sequence[str], sheet: str | None) -> tuple[Any, ...]:
    """The arguments of a `Table` for the one sheet that has the expected columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            if sheet is not None:
                titles = [find_level(sheet, titles, f"the sheets of {path}")]
            sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for title in titles
            }
    except CalamineError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error

    rank = functools.partial(_header_rank, expected=expected)
    ranks = {
        title: [rank(list(map(_as_text, row))) for row in rows[:HEAD_LINES]]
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
    header, *rows = sheets[title][top:]
    names = [_as_text(cell).strip(PADDING) for cell in header]

    def load(positions: list[int]) -> tuple[list[Any], Any]:
        texts = [
            pa.array([_as_text(row[at]) for row in rows], pa.string()) for at in range(len(names))
        ]
        cells, kept = _without_blank_rows(pa.table(texts, names), positions, names)
        return cells.columns, top + 2 + np.flatnonzero(kept)

    return names, len(rows), load


def _as_text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
